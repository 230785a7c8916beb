"""Copies of a module that train the original."""

import types
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from audioref.parallel._broadcast import broadcast
from audioref.parallel._devices import DeviceLike, check_devices

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def replicate(module: ModuleT, devices: Iterable[DeviceLike]) -> list[ModuleT]:
    """One replica of ``module`` on each device, for one forward pass.

    Replica 0 is ``module`` itself, which must be on ``devices[0]``, so what it does to its buffers lasts. The others
    hold copies of its parameters and buffers, list them in ``parameters()`` and ``buffers()``, and send their
    gradients back to it. They don't see later updates: replicate again after each optimiser step.
    """
    checked = check_devices(devices)
    check_module(module)
    modules = list(module.modules())
    copies = broadcast(_own_tensors(module, checked[0]), checked)
    return [module, *(_copy_modules(modules, tensors) for tensors in copies)]


def check_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {module!r}")


def _own_tensors(module: nn.Module, device: torch.device) -> list[torch.Tensor]:
    named = [*module.named_parameters(), *module.named_buffers()]
    for name, tensor in named:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"module's {name!r} is not initialised: call a lazy module once before replicating it")
        if tensor.device != device:
            raise ValueError(f"module must be on devices[0], which is {device}, but its {name!r} is on {tensor.device}")
    return [tensor for _, tensor in named]


def _copy_modules(modules: Sequence[nn.Module], tensors: dict[int, torch.Tensor]) -> Any:
    """A copy of the tree ``modules``, root first, that holds ``tensors``. Shared modules and weights stay shared."""
    copies = {id(module): _shallow_copy(module) for module in modules}
    for module in modules:
        replica = copies[id(module)]
        for name, child in module._modules.items():
            replica._modules[name] = None if child is None else copies[id(child)]
        # Not setattr, which takes only leaves as parameters and would leave `parameters()` empty.
        for name, parameter in module._parameters.items():
            replica._parameters[name] = None if parameter is None else tensors[id(parameter)]
        for name, buffer in module._buffers.items():
            replica._buffers[name] = None if buffer is None else tensors[id(buffer)]
        _rebind(replica, copies)
    return copies[id(modules[0])]


def _is_compile_wrapper(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules


def _shallow_copy(module: nn.Module) -> Any:
    if not _is_compile_wrapper(module):
        return module._replicate_for_data_parallel()  # RNNs and TorchScript modules override it to copy their caches.
    # The wrapper passes assignments on to the module inside, so the hook above would erase that module's parameters.
    replica = object.__new__(type(module))
    vars(replica).update(vars(module), _modules=dict(module._modules))
    return replica


def _rebind(replica: nn.Module, copies: dict[int, Any]) -> None:
    """Point stored methods, such as ``self.step = self.fast_step``, at the replica instead of the original."""
    attributes = vars(replica)
    for name, value in attributes.items():
        if type(value) is types.MethodType and id(value.__self__) in copies:
            attributes[name] = types.MethodType(value.__func__, copies[id(value.__self__)])
    # Compiled code closes over the original and can't be rebound, so the replica runs uncompiled.
    attributes.pop("_compiled_call_impl", None)
    if _is_compile_wrapper(replica):
        attributes["forward"] = replica._modules["_orig_mod"]
