"""Follows loss scaling, and the clipping of gradients."""

import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Clipped
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import observe, run

# A threshold so high is never reached: the call is there for the norm that it returns.
_ONLY_MEASURES = 1e6

_scalers: list[weakref.ref[Any]] = []
# By the id of each parameter that has been clipped since the last backward pass: the line, and the threshold.
_clipped: dict[int, tuple[str, float]] = {}


class _Loss:
    scaled_for_backward = 0


def is_scaled() -> bool:
    """Whether the latest backward pass began from a scaled loss."""
    return _Loss.scaled_for_backward == run.backwards


def scales() -> tuple[tuple[float, int], ...]:
    live = [scaler for reference in _scalers if (scaler := reference()) is not None and scaler.is_enabled()]
    return tuple((scaler.get_scale(), int(scaler._get_growth_tracker())) for scaler in live)


@around(torch.amp.GradScaler, "__init__")
def _note_scaler(real: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
    real(scaler, *args, **kwargs)
    _scalers.append(weakref.ref(scaler))


@around(torch.amp.GradScaler, "scale")
def _scale(real: Function, scaler: Any, outputs: Any) -> Any:
    if scaler.is_enabled():
        _Loss.scaled_for_backward = run.backwards + 1
    return real(scaler, outputs)


@around(torch.amp.GradScaler, "unscale_", "step")
def _unscale(real: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    if scaler.is_enabled():
        observe(_tell_of_early_clip, scaler, optimizer)
    attempts = run.attempts
    result = real(scaler, optimizer, *args, **kwargs)
    if real.__name__ == "step" and run.attempts == attempts:
        run.attempts += 1
        run.skips += 1
    return result


def _tell_of_early_clip(scaler: Any, optimizer: Any) -> None:
    if scaler._per_optimizer_states[id(optimizer)]["stage"].name != "READY":
        return
    held = (id(parameter) for group in optimizer.param_groups for parameter in group["params"])
    scale = scaler.get_scale()
    for line, threshold in {_clipped[each] for each in held if each in _clipped}:
        # A round number times the scale is a threshold that allows for it.
        if len(f"{threshold / scale:.10g}".partition("e")[0].replace(".", "").strip("0")) > 2:
            tell(Clipped(line, scale))


@moments.backward_began.listen
def _forget_clips(*_: Any) -> None:
    _clipped.clear()


def _clip(real: Function, parameters: Tensor | Iterable[Tensor], *args: Any, **kwargs: Any) -> Any:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    observe(_note_clip, listed, args[0] if args else kwargs.get("max_norm", kwargs.get("clip_value")))
    return real(listed, *args, **kwargs)


def _note_clip(parameters: list[Tensor], threshold: Any) -> None:
    if threshold is not None and threshold < _ONLY_MEASURES:
        line = lines.line_here()
        _clipped.update(dict.fromkeys(map(id, parameters), (line, float(threshold))))
        tell(Clipped(line, None))


for _owner in (torch.nn.utils, torch.nn.utils.clip_grad):
    around(_owner, "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_")(_clip)
