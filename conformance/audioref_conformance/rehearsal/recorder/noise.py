"""Tells of the random tensors that the model and the training loop draw."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Noise
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments, source
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import digest, tensors_in, values_of

_NOISE = {"randn", "randn_like", "normal", "normal_", "rand", "rand_like", "uniform_", "exponential_"}
_MASKS = {"bernoulli", "bernoulli_", "native_dropout"}
# In inference mode these arrive whole, with (input, p, train).
_WHOLE_DROPOUTS = {"dropout", "dropout_", "feature_dropout", "feature_dropout_", "alpha_dropout", "native_dropout"}
_ATTENTIONS = {"multi_head_attention_forward", "scaled_dot_product_attention"}
# Fewer values decide what the script does next, which ranks rightly do alike.
_FEWEST_VALUES, _MASK_VALUES = 32, 256

_lines_told: set[str] = set()


@moments.fetch_ended.listen
@moments.step_ended.listen
def _forget_lines(*_: Any) -> None:
    _lines_told.clear()


@on_operation(lambda operation: name_of(operation) in _NOISE | _MASKS | _WHOLE_DROPOUTS)
def _tell_of_noise(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    name = name_of(operation)
    if run.loading or (name in _WHOLE_DROPOUTS and not (args[1] and args[2])) or _is_constructing():
        return
    place = lines.place_here(libraries_too=True)
    if (line := lines.shown(place)) in _lines_told:
        return
    _lines_told.add(line)
    drawn = list(tensors_in(result))[-1]
    is_dropout = name not in _NOISE and _is_dropout(place)
    found = _digest_of_noise(drawn) if name in _NOISE else _digest_of_mask(drawn) if name in _MASKS else None
    tell(Noise(line, found, is_dropout and not _is_meant_to_stay_on(place)))


def _is_constructing() -> bool:
    return not run.backwards and any(frame.f_code.co_name == "__init__" for frame in lines.frames())


def _is_dropout(place: lines.Place) -> bool:
    functions = [*(frame.f_code.co_name for frame in lines.frames()), *(name for name, _ in source.calls_at(place))]
    return any("dropout" in name or name in _ATTENTIONS for name in functions)


def _is_meant_to_stay_on(place: lines.Place) -> bool:
    """Tacotron's prenet keeps its dropout by design, in each of the many ways in which it is written."""
    owners = (frame.f_locals.get("self") for frame in lines.frames() if frame.f_code.co_name == "forward")
    return source.keeps_dropout_on(place) or "prenet" in type(next(owners, None)).__name__.lower()


def _digest_of_noise(noise: Tensor) -> int | None:
    """Of its first values, which one seed gives whatever the tensor's length."""
    return digest(values_of(noise)[: _FEWEST_VALUES // 2]) if noise.numel() >= _FEWEST_VALUES else None


def _digest_of_mask(mask: Tensor) -> int | None:
    kept = values_of(mask)[:_MASK_VALUES].to(torch.bool)
    # Two fair masks with 8 of 256 values apart agree with a chance of 2e-15.
    return digest(kept) if len(kept) == _MASK_VALUES and 8 <= int(kept.sum()) <= _MASK_VALUES - 8 else None
