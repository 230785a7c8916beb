"""Calls a loss, on waves of a length that it takes."""

import functools
import inspect
import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.model_calls import first_accepted, gaussian, modules_behind
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief

_LENGTHS = (16000, 32000, 64000, 192000)


def voices(seed: int, rows: int, length: int) -> Tensor:
    """(rows, length) at an RMS of 0.1: harmonics in syllables, over noise that leaves no band empty."""
    time = torch.arange(length, dtype=torch.float64) / 16000
    draws = torch.rand(2, rows, 1, generator=torch.Generator().manual_seed(seed))
    phase = 2 * torch.pi * (100 + 150 * draws[0]) * (time + 0.01 * torch.sin(9 * time))
    harmonics = torch.stack([torch.sin(number * phase) / number for number in range(1, 6)]).sum(0)
    syllables = 1.2 + torch.sin(2 * torch.pi * ((3 + 3 * draws[1]) * time + draws[0]))
    waves = (harmonics.float() + 0.2 * gaussian(seed + 100, rows, length)) * syllables.float()
    return 0.1 * waves / waves.square().mean(1, keepdim=True).sqrt()


def noisy(waves: Tensor, snr_db: float, seed: int = 7) -> Tensor:
    """Each row of (B, T) with white noise ``snr_db`` below its own level."""
    return waves + gaussian(seed, *waves.shape) * waves.square().mean(1, keepdim=True).sqrt() * 10 ** (-snr_db / 20)


def _third_argument(function: Any) -> inspect.Parameter | None:
    try:
        parameters = inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters
    except ValueError:  # A built-in has no signature.
        return None
    positional = [each for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return positional[2] if len(positional) > 2 else None


class Driver:
    """A subject in evaluation mode, whose every call has the same random draws.

    Attributes:
        length: The samples in an item.
    """

    def __init__(self, trial: AudioLossTrial) -> None:
        self.trial, self.function = trial, trial.call()
        if not callable(self.function):
            raise AdapterError(f"the adapter returned {brief(self.function)}, which can't be called")
        modules_behind(self.function).to(trial.device).eval()
        third = _third_argument(self.function)
        required = third is not None and third.default is third.empty
        named = third is not None and re.fullmatch(r"length|.*lengths|.*lens", third.name) is not None
        self.takes_lengths = (required or named) if trial.traits.lengths is None else trial.traits.lengths
        self._needs_lengths = required or bool(trial.traits.lengths)
        declared = trial.traits.length
        self.length, _ = first_accepted([declared] if declared else _LENGTHS, self._probe)

    def voices(self, rows: int, seed: int = 0) -> Tensor:
        return voices(seed, rows, self.length)

    def value(self, estimate: Tensor, target: Tensor, lengths: Sequence[int] | None = None, seed: int = 0) -> float:
        return float(self.loss(estimate, target, lengths, seed).detach())

    def loss(self, estimate: Tensor, target: Tensor, lengths: Sequence[int] | None = None, seed: int = 0) -> Tensor:
        arguments = [estimate.clone(), target.clone()]
        if lengths is not None or self._needs_lengths:
            arguments.append(torch.tensor(lengths or [target.shape[1]] * len(target)))
        self.trial.restart_clock()
        self.trial.seed_global_rngs(seed)
        result = self.function(*(argument.to(self.trial.device) for argument in arguments))
        result = torch.tensor(result) if isinstance(result, float) else result
        if not isinstance(result, Tensor) or result.numel() != 1:
            found = f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else brief(result)
            raise AdapterError(f"waves of shape {tuple(target.shape)} gave {found}, not a scalar of shape ()")
        return result.reshape(())

    def gradient(self, estimate: Tensor, target: Tensor) -> tuple[float, Tensor]:
        """The loss, and its gradient at the estimate, which is zeros if there is none."""
        estimate = estimate.clone().requires_grad_()
        loss = self.loss(estimate, target)
        if loss.requires_grad:
            loss.backward(inputs=[estimate])
        return float(loss.detach()), torch.zeros_like(target) if estimate.grad is None else estimate.grad

    def is_random(self, estimate: Tensor, target: Tensor) -> bool:
        first, *others = (self.value(estimate, target, seed=seed) for seed in range(3))
        return not all(math.isclose(first, other, rel_tol=1e-5) for other in others)

    def _probe(self, length: int) -> None:
        target = voices(0, 2, length)
        self.value(noisy(target, 10), target)


@functools.lru_cache(maxsize=1)
def driver_of(trial: AudioLossTrial) -> Driver:
    """One loss serves all the examples of a requirement, since it may hold a large model."""
    return Driver(trial)
