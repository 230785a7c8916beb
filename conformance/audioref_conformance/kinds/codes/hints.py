"""The hints that quantisers and their stacks share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import BaseDriver, batch
from audioref_conformance.kinds.codes.oracle import gradients


def _declare(name: str, value: object) -> str:
    return f"behaves as if {name}={value!r}: declare it to turn this check on"


def declare_switch(name: str, shows: Callable[[bool], bool]) -> str | None:
    """``shows(on)`` says whether the feature is seen when the adapter's argument ``name`` is ``on``."""
    if not shows(True):
        return None
    return _declare(name, "always" if shows(False) else "optional")


def declare_mask(subject: BaseDriver[Any]) -> str | None:
    """A second argument is a mask if it keeps the loss's gradient off the vectors marked False, and only those."""
    x, real = batch(0).requires_grad_(), torch.arange(180) % 30 < 20
    try:
        values, _, loss = subject.run(subject.laid_out(x), subject.mask_laid_out(real))
    except Exception:
        return None
    felt = gradients(0 * values.sum() + (0 if loss is None else loss), [x]).view_as(x).any(1)
    return _declare("mask", True) if felt[real].any() and not felt[~real].any() else None


def on_unsaved_state(build: Callable[[], BaseDriver[Any]]) -> str | None:
    """Names the attributes that training changes, and that loading a checkpoint doesn't restore."""
    trained, loaded = build(), build()
    if "after_load" in loaded.hooks:
        return None
    for step in range(3):
        trained.train(batch(step))
    loaded.load(trained.save())
    saved, restored = _attributes(trained.module), _attributes(loaded.module)
    if not (lost := [name for name, value in saved.items() if value != restored.get(name)]):
        return None
    return (
        f"loading doesn't restore {', '.join(lost[:3])}: save that in the state_dict, or, if your training loop "
        "rebuilds it after loading, supply that step as after_load"
    )


def _attributes(module: nn.Module) -> dict[str, Any]:
    """The buffers, tensors and numbers of ``module`` and its submodules, as values that ``==`` compares."""
    attributes: dict[str, Any] = dict(module.named_buffers())
    for path, child in module.named_modules():
        attributes |= {f"{path}.{name}".lstrip("."): value for name, value in vars(child).items()}
    numbers = {name: value for name, value in attributes.items() if isinstance(value, Tensor | int | float)}
    return {name: torch.as_tensor(value).detach().double().nan_to_num().tolist() for name, value in numbers.items()}
