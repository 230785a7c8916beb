"""What the kinds for models and losses share: inputs at a size that the subject takes, and how far rounding goes."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, Traits, Trial, trait

T = TypeVar("T")

_SHOWS_LAYOUT = ("ignores_padding", "no_gradient_to_padding", "lengths_match", "round_trip")
# Multiples of the usual strides: 2 to 16 frames, and hops of 160, 256, 320, 480, 512 and 1,920 samples.
_FRAMES, _SAMPLES = 48, 7680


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


def gaussian(seed: int, *shape: int) -> Tensor:
    # Far from the global generator's seeds: else a subject's own noise or codebook would be a copy of its input.
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + 987_654_321))


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN rounds convolutions to 10 bits, and has no backward pass for an RNN in evaluation mode."""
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
def naming_the_layout(traits: SequenceTraits, call: Callable[[Tensor, int], object]) -> Iterator[None]:
    """If the block raises, and ``call(x, length)`` takes another layout, the error says so with both shapes."""
    try:
        yield
    except AdapterError:
        raise
    except Exception as error:
        for length in traits.lengths_to_try[:3]:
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


def peak(values: Tensor) -> float:
    """The largest finite magnitude, or 0."""
    return float(values.detach().nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0.0


def rounding(values: Tensor) -> float:
    """How far sums in another order may move ``values``: 1e-4 of their peak, which is 800 float32 roundings."""
    return peak(values) * max(1e-4, 4 * torch.finfo(values.dtype).eps if values.is_floating_point() else 0)


def steady_output(
    trial: Trial, run: Callable[[Tensor], Tensor], x: Tensor, *, same_draws: bool
) -> tuple[Tensor, float]:
    """``run(x)`` under seed 0, and how far from it a sound subject's output for the same input may lie.

    Depth and logarithms magnify rounding, so the subject is measured: it is allowed 10 times what a change of 1e-6 in
    its input does, which is 8 roundings. Without ``same_draws``, the allowance also covers the subject's own
    randomness, which a batch of another shape would draw differently.
    """
    trial.seed_global_rngs(0)
    output = run(x)
    trial.seed_global_rngs(0 if same_draws else 1)
    nudged = run(x * (1 + 1e-6 * gaussian(99, *x.shape)))
    allowance = rounding(output) + 10 * peak(nudged.double() - output.double())
    if allowance > 0.5 * peak(output) > 0:
        raise NotApplicable("its output varies from call to call, even in evaluation mode")
    trial.seed_global_rngs(0)
    return output, allowance
