"""Calls a loss on inputs of a sort and a length that it takes, and validates what it returns."""

import functools
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.model_calls import (
    first_accepted,
    gradients_of,
    modules_behind,
    new_function,
    without_cudnn,
)
from audioref_conformance.kinds.signal.audio_loss.inputs import by_critic, make_pair, usual_weights
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief

_SAMPLES, _FRAMES = (16000, 32000, 64000, 192000), (48, 96, 192, 480)
# A float32 sum of a million terms in another order moves by less than 1e-4 of itself. A loss in decibels may lie near 0
# though its terms don't, so this share is taken of the largest loss at hand.
ROUNDING = 1e-3


class Result(NamedTuple):
    """The total, and the numbers that were reported beside it: scalars on the CPU, with any graphs."""

    total: Tensor
    parts: dict[str, Tensor]


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters
    except ValueError:  # A built-in has no signature.
        return []
    return list(parameters.values())


def _is_number(value: object) -> bool:
    return isinstance(value, float | int) or (isinstance(value, Tensor) and value.numel() == 1)


def _scalar(number: float | Tensor) -> Tensor:
    return torch.as_tensor(number).reshape(()).cpu()


def total_and_parts(returned: Any) -> tuple[Any, Mapping[Any, Any]]:
    """From a scalar, a dict with the key ``loss`` or ``total``, or a tuple with a dict or a list after the total."""
    if isinstance(returned, Mapping):
        name = next((key for key in ("loss", "total") if key in returned), None)
        return returned.get(name, returned), {key: part for key, part in returned.items() if key != name}
    if isinstance(returned, tuple) and len(returned) > 1 and isinstance(returned[1], Mapping | list):
        return returned[0], returned[1] if isinstance(returned[1], Mapping) else {}
    return returned, {}


def _read(returned: Any, given: Tensor) -> Result:
    total, parts = total_and_parts(returned)
    if not _is_number(total):
        found = f"shape {tuple(total.shape)}" if isinstance(total, Tensor) else brief(total)
        raise AdapterError(f"an estimate of shape {tuple(given.shape)} gave {found}, not a scalar or (total, parts)")
    return Result(_scalar(total), {str(name): _scalar(part) for name, part in parts.items() if _is_number(part)})


class Driver:
    """A subject in evaluation mode, whose every call has the same random draws. Inputs go in with time second.

    Attributes:
        length: The samples or frames in an item.
    """

    def __init__(self, trial: AudioLossTrial) -> None:
        self.trial, self.traits, self.function = trial, trial.traits, new_function(trial)
        if self.traits.width < (least := {"classes": 2, "transcripts": 4}.get(self.traits.takes, 1)):
            raise AdapterError(f"with takes={self.traits.takes!r}, width must be at least {least} for labels to differ")
        self.modules = modules_behind(self.function).to(trial.device).eval()
        self._read_signature()
        usual = _SAMPLES if self.traits.takes == "waves" else _FRAMES
        lengths = [self.traits.length] if self.traits.length else usual
        self.length, _ = first_accepted(lengths, lambda length: self.value(*make_pair(self.traits, 2, length, 10)))

    def pair(self, rows: int, snr_db: float) -> tuple[Tensor, Tensor]:
        """An estimate that misses by ``snr_db``, and its target."""
        return make_pair(self.traits, rows, self.length, snr_db)

    def value(self, estimate: Tensor, target: Tensor, lengths: Sequence[int] | None = None, seed: int = 0) -> float:
        return float(self.call(estimate, target, lengths, seed).total.detach())

    def call(
        self,
        estimate: Tensor,
        target: Tensor,
        lengths: Sequence[int] | None = None,
        seed: int = 0,
        weights: Tensor | None = None,
    ) -> Result:
        """A transcript is padded with 0, which tells its length."""
        takes, counts = self.traits.takes, torch.tensor(lengths or [estimate.shape[1]] * len(estimate))
        given = self._laid_out(estimate.log_softmax(-1) if takes in ("classes", "transcripts") else estimate)
        arguments: list[Any] = [given, self._laid_out(target)]
        keywords = {}
        if takes == "scores":
            arguments = [by_critic(scores) for scores in arguments][: 1 if self._takes_one_list else 2]
        elif takes == "transcripts":
            arguments += [self._laid_out(counts), self._laid_out(target.count_nonzero(1))]
        elif lengths is not None or self._needs_lengths:
            arguments.append(self._laid_out(counts))
        if self.takes_weights:
            weights = usual_weights(target, counts) if weights is None else weights
            keywords[self._weights_name] = self._laid_out(weights)
            if len(arguments) == 3 and self._lengths_name:  # The weights may come before the lengths.
                keywords[self._lengths_name] = arguments.pop()
        self.trial.restart_clock()
        self.trial.seed_global_rngs(seed)
        with without_cudnn():
            return _read(self.trial.enter(self.function, *arguments, **keywords), given)

    def gradient(self, estimate: Tensor, target: Tensor, weights: Tensor | None = None) -> tuple[float, Tensor]:
        """The loss, and its gradient at the estimate, which is zeros if there is none."""
        estimate = estimate.clone().requires_grad_()
        loss = self.call(estimate, target, weights=weights).total
        found = gradients_of(loss, {"estimate": estimate})
        return float(loss.detach()), found.get("estimate", torch.zeros_like(estimate))

    def is_random(self, estimate: Tensor, target: Tensor) -> bool:
        first, *others = (self.value(estimate, target, seed=seed) for seed in range(3))
        return not all(math.isclose(first, other, rel_tol=1e-5) for other in others)

    def _read_signature(self) -> None:
        parameters = _parameters(self.function)
        self._takes_one_list = len(parameters) == 1 and parameters[0].kind != parameters[0].VAR_POSITIONAL
        # torch's own losses have an optional `weight`, which is often one for each class.
        weights = [p for p in parameters[2:] if p.name == "weights" or (p.name == "weight" and p.default is p.empty)]
        self.takes_weights, self._weights_name = bool(weights), weights[0].name if weights else ""
        third = next((p for p in parameters[2:] if p.kind <= p.POSITIONAL_OR_KEYWORD and p not in weights), None)
        self._lengths_name = third.name if third else ""
        required = third is not None and third.default is third.empty
        named = re.fullmatch(r"length|.*lengths|.*lens", self._lengths_name) is not None
        declared = self.traits.takes == "transcripts" or self.traits.lengths
        self.takes_lengths = self.traits.takes != "scores" and ((required or named) if declared is None else declared)
        self._needs_lengths = required or bool(declared)

    def _laid_out(self, values: Tensor) -> Tensor:
        """A copy for the subject, which may write to it."""
        values = values.mT if values.ndim == 3 and self.traits.axes == "BDT" else values
        return values.clone(memory_format=torch.contiguous_format).to(self.trial.device)


@functools.lru_cache(maxsize=1)
def driver_of(trial: AudioLossTrial) -> Driver:
    """One loss serves all the examples of a requirement, since it may hold a large model."""
    return Driver(trial)
