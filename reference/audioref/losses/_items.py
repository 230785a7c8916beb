"""What the losses share: their inputs as rows, and the mean over those."""

from torch import Tensor

from audioref._lengths import Lengths, check_lengths
from audioref.features.waves import as_rows, as_wave


def paired_rows(estimate: Tensor, target: Tensor, lengths: Lengths | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """Waves (..., n) of one shape → both as (rows, n) in one dtype of at least float32, and lengths (rows, 1)."""
    estimate, target = as_wave(estimate, "estimate"), as_wave(target, "target")
    if estimate.shape != target.shape:
        raise ValueError(
            f"estimate and target must have one shape, got {tuple(estimate.shape)} and {tuple(target.shape)}"
        )
    if estimate.device != target.device:
        raise ValueError(f"estimate is on {estimate.device}, but target is on {target.device}")
    if estimate.numel() == 0:
        raise ValueError(f"estimate and target hold no samples: their shape is {tuple(estimate.shape)}")
    if estimate.dtype != target.dtype:
        estimate, target = estimate.double(), target.double()
    estimate, lengths = as_rows(estimate, None if lengths is None else check_lengths(lengths, estimate))
    return estimate, target.reshape(estimate.shape), lengths


def mean_over_items(losses: Tensor, sizes: Tensor | None) -> Tensor:
    """The mean of ``losses`` (rows,) without the rows whose size (rows, 1) is 0. If that is all of them, 0."""
    if sizes is None:
        return losses.mean()
    counted = sizes[:, 0] > 0
    return losses.where(counted, 0).sum() / counted.sum().clamp(min=1)
