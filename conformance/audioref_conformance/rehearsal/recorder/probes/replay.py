"""Keeps the calls of a training step's modules, and makes them again in evaluation mode with other arguments."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from audioref_conformance.rehearsal.recorder import census
from audioref_conformance.rehearsal.recorder.operations import name_of
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

# What stands in for each sort of draw, so that it depends on no shape.
_STEADY_VALUES = {
    "randn": 0.1,
    "randn_like": 0.1,
    "normal_": 0.1,
    "rand": 0.5,
    "rand_like": 0.5,
    "bernoulli": 1,
    "bernoulli_": 1,
}


@dataclass
class KeptCall:
    """``leaves`` are the flattened arguments, and ``inner`` the calls that it made."""

    module: nn.Module
    leaves: list[Any]
    names: list[str]
    structure: Any
    inner: list["KeptCall"] = field(default_factory=list)

    @classmethod
    def of(cls, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "KeptCall":
        leaves, structure = _pytree.tree_flatten((args, kwargs))
        names = [*inspect.signature(module.forward).parameters, *[""] * len(args)][: len(args)] + list(kwargs)
        counts = [len(_pytree.tree_leaves(value)) for value in (*args, *kwargs.values())]
        device = (
            next((each.device for each in module.parameters()), None)
            if module is not census.unwrapped(module)
            else None
        )
        kept = [_in_full_precision(leaf, device) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        return cls(
            census.unwrapped(module), kept, [n for n, c in zip(names, counts, strict=True) for _ in range(c)], structure
        )

    @property
    def tensors(self) -> dict[int, Tensor]:
        return {place: leaf for place, leaf in enumerate(self.leaves) if isinstance(leaf, Tensor)}

    def outputs(self, replaced: dict[int, Tensor]) -> list[Tensor]:
        """Its float outputs, with the tensors at some places replaced."""
        leaves = [replaced.get(place, leaf) for place, leaf in enumerate(self.leaves)]
        args, kwargs = _pytree.tree_unflatten(
            [x.clone() if isinstance(x, Tensor) else x for x in leaves], self.structure
        )
        with torch.no_grad(), _SteadyDraws():
            return [tensor for tensor in tensors_in(self.module(*args, **kwargs)) if tensor.is_floating_point()]

    def innermost_at_fault(
        self, replaced: dict[int, Tensor], differs: Callable[[Tensor, Tensor], bool | None]
    ) -> nn.Module:
        """The first module to finish that got the same in both calls, and gave something else."""
        with _watching(self.module) as one:
            self.outputs({})
        with _watching(self.module) as other:
            self.outputs(replaced)
        for (module, given, made), (twin, other_given, other_made) in zip(one, other, strict=False):
            inputs = [differs(a, b) for a, b in zip(given, other_given, strict=False)]
            if module is twin and False in inputs and not any(inputs) and any(map(differs, made, other_made)):
                return module
        return self.module


def _in_full_precision(tensor: Tensor, device: torch.device | None) -> Tensor:
    is_half = tensor.dtype in (torch.half, torch.bfloat16) and torch.is_autocast_enabled(tensor.device.type)
    return tensor.detach().to(device or tensor.device, torch.float32 if is_half else tensor.dtype, copy=True)


@contextlib.contextmanager
def _watching(root: nn.Module) -> Iterator[list[tuple[nn.Module, list[Tensor], list[Tensor]]]]:
    seen: list[tuple[nn.Module, list[Tensor], list[Tensor]]] = []
    given: list[list[Tensor]] = []

    def floats(value: Any) -> list[Tensor]:
        return [tensor.clone() for tensor in tensors_in(value) if tensor.is_floating_point()]

    with contextlib.ExitStack() as hooks:
        for module in root.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda _, *both: given.append(floats(both)), with_kwargs=True)
                )
                hooks.enter_context(
                    module.register_forward_hook(lambda m, _, made: seen.append((m, given.pop(), floats(made))))
                )
        yield seen


class _SteadyDraws(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
            if (name := name_of(func)) in _STEADY_VALUES:
                result.fill_(_STEADY_VALUES[name])
        return result
