"""What the kinds for models and losses share: inputs at a size that the subject takes, and its modules."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.toolkit import AdapterError, Traits, Trial, brief, trait
from audioref_conformance.laws.rounding import gaussian

T = TypeVar("T")

# Not the checks of padding: read in the wrong layout, a module that leaks along time would pass them.
_SHOWS_LAYOUT = ("lengths_match", "round_trip")
# Multiples of the usual strides: 2 to 16 frames, and hops of 160, 256, 320, 480, 512 and 1,920 samples.
_FRAMES, _SAMPLES = 48, 7680
# Lengths often travel as float32 shares of the width. 13 / 22 * 22 lies under 13, as 1 / 41 * 41 lies under 1, and
# 12 / 21 * 21 lies over 12.
AWKWARD_SHARES = ((13, 22), (12, 21))


class SequenceTraits(Traits):
    """The input of a model."""

    layout: Literal["BT", "BDT", "BTD"] = trait(
        "The input's axes: batch, channels and time.", default="BT", bears_on=_SHOWS_LAYOUT
    )
    width: int | None = trait("The input's D; None if any will do.", default=None, minimum=1)
    length: int | None = trait(
        "A number of frames or samples that it takes, as it does the multiples; None finds one.",
        default=None,
        minimum=4,
    )

    @property
    def time_axis(self) -> int:
        return self.layout.index("T")

    @property
    def takes_waves(self) -> bool:
        return self.layout == "BT" or self.width in (1, 2)

    @property
    def lengths_to_try(self) -> list[int]:
        shortest = _SAMPLES if self.takes_waves else _FRAMES
        return [self.length] if self.length else [shortest * factor for factor in (1, 2, 4, 10, 20)]

    def noise(self, seed: int, rows: int, length: int) -> Tensor:
        """A Gaussian batch in the layout, with a deviation of 0.1 for waves and 1 for features."""
        sizes = {"B": rows, "D": self.width or 8, "T": length}
        return gaussian(seed, *(sizes[axis] for axis in self.layout)) * (0.1 if self.takes_waves else 1)


def new_function(trial: Trial[Any], *args: Any) -> Any:
    """What the adapter returns for ``args``, for kinds whose subjects are called."""
    function = trial.call(*args)
    if not callable(function):
        raise AdapterError(f"the adapter returned {brief(function)}, which can't be called")
    return function


def lengths_in_ratio(share: tuple[int, int], least: int) -> list[int]:
    """A long and a short length of at least ``least``. A power of two scales them, which leaves the rounding alone."""
    part, whole = share
    scale = 2 ** max(0, math.ceil(math.log2(least / part)))
    return [whole * scale, part * scale]


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN has no backward pass for an RNN in evaluation mode."""
    # Not cudnn.flags(), which reads the old TF32 switch and so raises once a target has used the new one.
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


def first_accepted(lengths: Sequence[int], attempt: Callable[[int], T]) -> tuple[int, T]:
    """The first length at which ``attempt`` doesn't raise, and its result. If there is none, the last one's error."""
    for length in lengths[:-1]:
        with contextlib.suppress(Exception):
            return length, attempt(length)
    return lengths[-1], attempt(lengths[-1])


@contextlib.contextmanager
def naming_the_layout(
    traits: SequenceTraits, lengths: Sequence[int], call: Callable[[Tensor, int], object]
) -> Iterator[None]:
    """If the block raises, and ``call(x, length)`` takes another layout, the error says so with both shapes."""
    try:
        yield
    except AdapterError:
        raise
    except Exception as error:
        for length in lengths[:3]:
            x = traits.noise(0, 2, length)
            for advice, other in _other_layouts(traits, x).items():
                try:
                    with torch.no_grad():
                        call(other.clone(memory_format=torch.contiguous_format), length)
                except Exception:
                    continue
                raise AdapterError(
                    f"with layout={traits.layout!r}, x has shape {tuple(x.shape)}, on which it raises "
                    f"{type(error).__name__}; it takes {tuple(other.shape)}, so declare {advice}"
                ) from None
        raise


def _other_layouts(traits: SequenceTraits, x: Tensor) -> dict[str, Tensor]:
    if traits.layout == "BT":
        return {"layout='BDT', width=1": x[:, None], "layout='BTD', width=1": x[..., None]}
    others = {f"layout={'BTD' if traits.layout == 'BDT' else 'BDT'!r}": x.mT}
    if traits.width == 1:
        others["layout='BT'"] = x.flatten(1)
    return others


def modules_behind(function: Any, depth: int = 3) -> nn.ModuleList:
    """The modules that a callable uses: itself, or those that a method, a partial or a lambda refers to."""
    if isinstance(function, nn.Module):
        return nn.ModuleList([function])
    parts: list[Any] = []
    if isinstance(function, functools.partial):
        parts = [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        parts = [function.__self__]
    elif inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        parts = [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    elif isinstance(function, list | tuple):
        parts = list(function)
    elif not (inspect.ismodule(function) or inspect.isclass(function)):
        parts = list(getattr(function, "__dict__", {}).values())
    return nn.ModuleList([module for part in parts if depth for module in modules_behind(part, depth - 1)])


def weights_of(modules: nn.ModuleList) -> dict[str, Tensor]:
    """The parameters that are trained, by their names within each module."""
    return {name.partition(".")[2]: each for name, each in modules.named_parameters() if each.requires_grad}


def gradients_of(objective: Tensor, sources: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """By name, the gradients of a scalar at those of ``sources`` that it reaches. The graph is kept."""
    sources = {name: source for name, source in sources.items() if source.requires_grad}
    if not (sources and objective.requires_grad):
        return {}
    found = torch.autograd.grad(objective, list(sources.values()), retain_graph=True, allow_unused=True)
    return {name: each for name, each in zip(sources, found, strict=True) if each is not None}
