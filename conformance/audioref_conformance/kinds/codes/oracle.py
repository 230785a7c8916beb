"""What a quantiser should compute, in float64."""

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.toolkit import AdapterError, Violation, expect

EPS = torch.finfo(torch.float32).eps
# Subjects run in float32, and no value here passes through more than about a thousand roundings.
RELATIVE = 1024 * EPS


def distances(rows: Tensor, codes: Tensor) -> Tensor:
    """(N, K), computed directly."""
    if rows.shape[1] != codes.shape[1]:
        raise AdapterError(f"vectors of {rows.shape[1]} numbers are searched among codes of {codes.shape[1]}")
    return torch.cdist(rows, codes, compute_mode="donot_use_mm_for_euclid_dist")


def expect_nearest(rows: Tensor, codebook: Tensor, indices: Tensor, context: str, slack: Tensor | float = 0) -> None:
    """Each chosen code is as near as any, up to the rounding of |x|² − 2x·c + |c|² in float32.

    ``slack`` is how far rounding may already have moved a row.
    """
    squared = distances(rows, codebook).square()
    least, best = squared.min(1)
    chosen = squared.gather(1, indices[:, None])[:, 0]
    reach = rows.norm(dim=1) + torch.maximum(codebook[best].norm(dim=1), codebook[indices].norm(dim=1))
    wrong = ~(chosen - least <= 2 * (rows.shape[1] + 4) * EPS * reach.square() + 4 * slack * reach)
    if wrong.any():
        row = int(wrong.nonzero()[0])
        raise Violation(
            f"{context}, vector {row} gets code {int(indices[row])} at squared distance {chosen[row]:.7g}, but code "
            f"{int(best[row])} is at {least[row]:.7g} ({int(wrong.sum())} of {len(rows)} vectors are wrong)",
        )


def passed_through(latents: Tensor, codes: Tensor, gradient: str) -> Tensor:
    """``codes`` in value, with the gradient going to ``latents``: unchanged, or turned and scaled as they were."""
    codes = codes.detach()
    carried = latents - latents.detach()
    if gradient == "rotation":
        start, end = F.normalize(latents.detach(), dim=1), F.normalize(codes, dim=1)
        for normal in (F.normalize(start + end, dim=1), end):  # Two reflections make the rotation.
            carried = carried - 2 * normal * (normal * carried).sum(1, keepdim=True)
        carried = carried * (codes.norm(dim=1) / latents.detach().norm(dim=1))[:, None]
    return codes + carried


def conditioning(latents: Tensor, codes: Tensor, gradient: str) -> float:
    """How much a rotation magnifies rounding: its plane is ill-defined where a code lies opposite its vector."""
    if gradient != "rotation":
        return 1
    bisectors = (F.normalize(latents.detach(), dim=1) + F.normalize(codes.detach(), dim=1)).norm(dim=1)
    return max(1, 1 / max(float(bisectors.min()), EPS))


def reduced(squares: Tensor, reduction: str) -> Tensor:
    return squares.sum() / {"mean": squares.numel(), "vector": len(squares), "sum": 1}[reduction]


def gradients(objective: Tensor, inputs: list[Tensor]) -> Tensor:
    """The gradient for all of ``inputs`` as one float64 vector; zero where there is none. Keeps the graph."""
    if objective.requires_grad:
        parts = torch.autograd.grad(objective, inputs, retain_graph=True, materialize_grads=True)
    else:
        parts = tuple(map(torch.zeros_like, inputs))
    return torch.cat([part.flatten().double().cpu() for part in parts])


def multiple(actual: Tensor, expected: Tensor) -> float:
    """The factor by which ``expected`` best fits ``actual``."""
    return float((actual * expected).sum() / expected.square().sum().clamp(min=1e-300))


def rescaled(expected: Tensor, actual: Tensor) -> Tensor:
    """``expected`` at ``actual``'s scale, as when a loss is averaged over a padded length."""
    factor = multiple(actual, expected)
    return expected * factor if factor > 0 else expected


def agree(actual: Tensor, expected: Tensor, tolerance: float = RELATIVE) -> bool:
    """Within ``tolerance`` of ``expected``'s largest magnitude."""
    return bool((actual - expected).abs().max() <= tolerance * expected.abs().max())


def expect_gradient(actual: Tensor, expected: Tensor, what: str, wanted: str, tolerance: float = RELATIVE) -> None:
    """Fail unless they agree, and say so if one is only a multiple of the other."""
    if agree(actual, expected, tolerance):
        return
    factor = multiple(actual, expected)
    expect(actual.any(), f"{what} is zero, not {wanted}")
    expect(not agree(actual, factor * expected, tolerance), f"{what} is {factor:.4g} times {wanted}")
    gap, largest = (actual - expected).abs().max(), expected.abs().max()
    raise Violation(f"{what} differs by up to {gap:.3g} from {wanted}, whose largest element is {largest:.3g}")


def rounding(codebook: Tensor) -> Tensor:
    """How far two runs' codes may differ: sums may be taken in another order, on a GPU even from run to run."""
    return RELATIVE * codebook.abs().amax(-1, keepdim=True)
