"""Builds and trains a quantiser. The codebook is only ever read: writing it would leave hidden statistics stale."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.codes.driver import (
    PLAIN_DIM,
    PLAIN_SIZE,
    USE_TOKENIZER,
    BaseCall,
    BaseDriver,
    build,
    noise,
)
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTraits, QuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError


@dataclass
class Call(BaseCall):
    """With indices (N,), and the float64 codebook on either side."""

    before: Tensor
    after: Tensor


class Driver(BaseDriver[QuantizerTraits]):
    """A new quantiser. ``data_init`` and ``revival`` are wishes: its traits decide what it is built with."""

    def __init__(
        self, trial: QuantizerTrial, dim: int = 8, size: int = 8, data_init: bool = False, revival: bool = False
    ) -> None:
        self.dim, self.size = dim, size
        switches = [(trial.traits.data_init, data_init), (trial.traits.revival, revival)]
        wishes = [trait == "always" or (trait == "optional" and wish) for trait, wish in switches]
        returned = build(trial, (dim, size), (PLAIN_DIM, PLAIN_SIZE), *wishes)
        super().__init__(trial, returned, "codebook", ("project_in", "project_out"))
        self._parameters: list[Tensor] | None = None

    def own_codebooks(self) -> list[Tensor]:
        return [self.trial.enter(self.hooks["codebook"])]

    def live_codebook(self) -> Tensor:
        """A float64 copy through which gradients reach the subject's parameters."""
        with self.leaving_no_trace():
            codebook = self.checked_codebook(self.own_codebooks()[0])
        if len(codebook) != self.size:
            raise AdapterError(
                f"codebook() has shape {tuple(codebook.shape)}, but size={self.size} asks for {self.size} rows. If the "
                f"size can't be chosen, {USE_TOKENIZER}"
            )
        return codebook

    @torch.no_grad()
    def codebook(self) -> Tensor:
        return self.live_codebook()

    @torch.enable_grad()
    def codebook_parameters(self) -> list[Tensor]:
        """The parameters that an optimiser must move for the codebook to learn."""
        if self._parameters is None:
            total, self._parameters = self.live_codebook().sum(), []
            candidates = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
            if self.traits.update == "gradient" and total.requires_grad and candidates:
                gradients = torch.autograd.grad(total, candidates, allow_unused=True)
                self._parameters = [p for p, grad in zip(candidates, gradients, strict=True) if grad is not None]
        return self._parameters

    @torch.no_grad()
    def latents(self, x: Tensor) -> Tensor:
        """What the search sees of ``x``."""
        return self.through("project_in", x)

    def call(self, x: Tensor, mask: Tensor | None = None, items: int | None = None, strided: bool = False) -> Call:
        x = x.detach().requires_grad_()
        given = self.laid_out(x, items)
        if strided:  # As a transposed convolution output is.
            given = given.transpose(0, -1).contiguous().transpose(0, -1)
        masks = [] if mask is None else [self.mask_laid_out(mask, items)]
        before = self.codebook()
        values, indices, loss = self.run(given, *masks)
        if indices.numel() != len(x):
            raise AdapterError(f"{len(x)} vectors give indices of shape {tuple(indices.shape)}")
        indices = indices.flatten()
        real = indices if mask is None else indices[mask]
        outside = real[(real < 0) | (real >= len(before))]
        if len(outside):
            raise AdapterError(f"index {int(outside[0])} is outside a codebook of {len(before)}")
        return Call(x, values, loss, indices, before, self.codebook())

    def warm_up(self, seed: int = 0) -> Call:
        """One training call, which gets a start from data over with."""
        return self.finish(self.call(noise(-1 - seed, 8 * self.size, self.dim)))

    def finish(self, call: Call) -> Call:
        """End the training step that made ``call``."""
        if "after_step" in self.hooks:
            self.after_step()
            call.after = self.codebook()
        return call

    def train(self, x: Tensor, mask: Tensor | None = None) -> Call:
        """One training step. Only the codebook learns; projections stay as they are."""
        call = self.call(x, mask)
        if self.traits.update == "gradient":
            self.module.zero_grad()
            if (objective := call.objective()).requires_grad:
                objective.backward()
            real = x.isfinite().all(1) if mask is None else mask
            self._descend(self.latents(x)[real], call.indices[real], call.after)
            call.after = self.codebook()
        return self.finish(call)

    def steps(self, most: int | None = None) -> Iterator[int]:
        """Step numbers from 1 up to the subject's patience, with a sign of life now and then."""
        for step in range(1, 1 + (most or self.traits.patience)):
            if step % 500 == 0:
                self.trial.restart_clock()
            yield step

    @torch.no_grad()
    def _descend(self, latents: Tensor, indices: Tensor, codebook: Tensor) -> None:
        """Follow the subject's gradient as far as takes no code over halfway to its vectors' mean.

        No fixed learning rate suits every loss weight, reduction and parametrisation, so a probe finds one. A
        gradient that isn't finite is skipped, as a GradScaler would.
        """
        moves = [(p, p.clone(), p.grad) for p in self.codebook_parameters() if p.grad is not None]
        steepest = max((float(gradient.abs().max().nan_to_num(torch.inf)) for _, _, gradient in moves), default=0)
        if not 0 < steepest < 1e30:
            return

        def move(rate: float) -> None:
            for parameter, start, gradient in moves:
                parameter.copy_(start - rate * gradient)

        probe = 0.05 * max(float(start.abs().max()) for _, start, _ in moves) / steepest
        move(probe)
        moved = (self.codebook() - codebook).norm(dim=1)
        counts, means = code_means(latents, indices, len(codebook))
        if (codebook.norm(dim=1) - 1).abs().max() < 0.01:  # Codes held on the unit sphere can get no nearer.
            means = F.normalize(means, dim=1)
        allowed = 0.5 * (means - codebook).norm(dim=1) * (counts > 0)
        # The floor keeps rounding in a code that has arrived from holding the others back.
        ratios = ((allowed + 0.01 * allowed.max()) / moved)[(counts > 0) & (moved > 0)]
        move(probe * float(ratios.min()) if len(ratios) else 0)


def warmed(trial: QuantizerTrial, dim: int = 8, size: int = 8, seed: int = 0) -> Driver:
    quantizer = Driver(trial, dim, size)
    quantizer.warm_up(seed)
    return quantizer


def code_means(latents: Tensor, indices: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """For each code, how many of ``latents`` chose it (K,), and their mean (K, D), or zero."""
    counts = indices.bincount(minlength=size)
    sums = latents.new_zeros(size, latents.shape[1]).index_add_(0, indices, latents)
    return counts, sums / counts.clamp(min=1)[:, None]
