"""Finds averages of the weights, however the script keeps them: they are tensors that lie close to a parameter."""

import gc
from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from audioref_conformance.engine.simulated.state import place_of
from audioref_conformance.rehearsal.recorder import census
from audioref_conformance.rehearsal.recorder.optimizers import trained_parameters
from audioref_conformance.rehearsal.recorder.tensors import has_plain_values, sample

# Unrelated tensors of this size never lie close. Vectors are left out, since a norm's weight and variance both begin
# at 1.
_FEWEST_VALUES = 16


def followers() -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs of a trained matrix and a tensor that is close or equal to it. It takes a look at every live object."""
    trained = trained_parameters()
    by_form = defaultdict(list)
    for parameter in trained:
        if has_plain_values(parameter) and parameter.ndim > 1 and parameter.numel() >= _FEWEST_VALUES:
            by_form[parameter.shape, parameter.dtype].append(parameter)
    own = {_memory_of(tensor) for tensor in _own_tensors(trained) if has_plain_values(tensor)}
    for tensor in gc.get_objects():
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.grad_fn is not None or tensor.is_nested:
            continue
        parameters = by_form.get((tensor.shape, tensor.dtype))
        if parameters and has_plain_values(tensor) and not tensor.is_meta and _memory_of(tensor) not in own:
            values = sample(tensor).cpu().float()
            for parameter in parameters:
                theirs = sample(parameter).cpu().float()
                if (values - theirs).norm() < 0.5 * theirs.norm():
                    yield parameter, tensor
                    break


def device_of(tensor: Tensor) -> str:
    """Its sort of device, simulated or not."""
    return "cuda" if place_of(tensor) >= 0 else tensor.device.type


def _own_tensors(trained: list[Tensor]) -> Iterator[Tensor]:
    """The parameters, and what their modules compute from them and hold, as weight norm does."""
    ids = set(map(id, trained))
    yield from trained
    for module in (module for root in census.roots() for module in root.modules()):
        if not ids.isdisjoint(map(id, module.parameters(False))):
            yield from (value for value in vars(module).values() if isinstance(value, Tensor))
            yield from module.buffers(False)


def _memory_of(tensor: Tensor) -> int:
    return 0 if tensor.is_sparse else tensor.data_ptr()
