"""Broken data-parallel wrappers, each with the requirements that must catch it. A class is its own adapter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.faults.plain import Devices, Wrapper


@KIND.fault("output")
class JoinsInReverse(Wrapper):
    """Chunks come back last first."""

    def join(self, parts: list[Tensor]) -> Tensor:
        return super().join(parts[::-1])


@KIND.fault("gradients")
class DetachesReplicas(Wrapper):
    """Only replica 0's rows train the module."""

    def copy_parameter(self, parameter: Tensor, device: torch.device) -> Tensor:
        return parameter.detach().to(device)


@KIND.fault("gradients")
class CachesReplicas(Wrapper):
    """Replicas are made once, and miss every later update."""

    def replica(self, number: int) -> nn.Module:
        cache = vars(self).setdefault("cache", {})
        return cache.setdefault(number, super().replica(number))


@KIND.fault("any_batch_size")
class DropsTheRemainder(Wrapper):
    """Rows beyond a multiple of the device count are left out."""

    def spans(self, rows: int, count: int) -> list[range]:
        return super().spans(rows - rows % count or rows, count)


@KIND.fault("nested")
class SplitsOnlyTheTopLevel(Wrapper):
    """A batch inside a container goes whole to every replica."""

    def piece(self, value: Any, span: range, device: torch.device) -> Any:
        inputs, kwargs = value
        split = functools.partial(super().piece, span=span, device=device)
        return tuple(split(each) if isinstance(each, Tensor) else each for each in inputs), split(kwargs)


@KIND.fault("keywords")
class StartsReplicasThatHaveOnlyKeywords(Wrapper):
    """Plain keywords are copied for every device, also for those that got no rows."""

    def scatter(self, inputs: Any, kwargs: Any, devices: Devices) -> tuple[list[Any], list[Any]]:
        chunks, keywords = super().scatter(inputs, kwargs, devices)
        plain = kwargs and not any(isinstance(value, Tensor) for value in kwargs.values())
        idle = len(devices) - len(chunks) if plain else 0
        return chunks + [()] * idle, keywords + [kwargs] * idle


@KIND.fault("keywords")
class LeavesKeywordsWhole(Wrapper):
    """Keyword tensors are not split."""

    def piece(self, value: Any, span: range, device: torch.device) -> Any:
        return super().piece(value[0], span, device), value[1]


@KIND.fault("scalars")
class ConcatenatesScalars(Wrapper):
    """torch.cat refuses 0-d outputs."""

    def join(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts)


@KIND.fault("scalars", scalars="mean")
class AveragesUnevenChunksEqually(Wrapper):
    """The mean of the chunks' means ignores their sizes."""

    def join(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts) if parts[0].ndim else torch.stack(parts).mean()


@KIND.fault("ragged", pad_value=0.0)
class LeavesPaddingToTheReplicas(Wrapper):
    """Each replica pads to its own longest item, and nothing pads them to one another."""


@KIND.fault("ragged")
class CropsToTheShortest(Wrapper):
    """Longer outputs lose their last frames."""

    def join(self, parts: list[Tensor]) -> Tensor:
        if parts[0].ndim > 1:
            parts = [part.narrow(1, 0, min(each.shape[1] for each in parts)) for part in parts]
        return super().join(parts)


@KIND.fault("buffers")
class DiscardsBufferUpdates(Wrapper):
    """Replica 0 is a copy too, so the module's buffers never move."""

    def replica(self, number: int) -> nn.Module:
        return self.copy_to(self.devices[number])


@KIND.fault("buffers")
class SharesBuffers(Wrapper):
    """Replicas on the module's device all update its own buffers."""

    def copy_to(self, device: torch.device) -> nn.Module:
        replica = super().copy_to(device)
        replica._buffers.update({name: buffer.to(device) for name, buffer in self.module.named_buffers()})
        return replica


@KIND.fault("modes")
class LosesNoGrad(Wrapper):
    """Threads start with grad mode on."""

    def modes(self) -> list[Callable[[], Any]]:
        return super().modes()[1:]


@KIND.fault("modes")
class LosesAutocast(Wrapper):
    """Threads start with autocast off."""

    def modes(self) -> list[Callable[[], Any]]:
        return super().modes()[:1]


@KIND.fault("modes")
class LosesTheAutocastDtype(Wrapper):
    """Threads learn that autocast is on, and use the default dtype."""

    def modes(self) -> list[Callable[[], Any]]:
        kind = self.devices[0].type
        return [super().modes()[0], functools.partial(torch.autocast, kind, enabled=torch.is_autocast_enabled(kind))]


@KIND.fault("errors")
class WrapsErrors(Wrapper):
    """Every exception becomes a RuntimeError."""

    def failed(self, number: int, error: Exception) -> Any:
        raise RuntimeError(f"replica {number} failed: {error}")


@KIND.fault("errors")
class SwallowsErrors(Wrapper):
    """A failed replica's chunk is left out."""

    def failed(self, number: int, error: Exception) -> Any:
        return None

    def gather(self, outputs: Sequence[Any], output_device: torch.device) -> Any:
        return super().gather([output for output in outputs if output is not None] or [None], output_device)


@KIND.fault("names_replica")
class RaisesWithoutTheReplica(Wrapper):
    """The exception doesn't say where it came from."""

    def failed(self, number: int, error: Exception) -> Any:
        raise error


@KIND.fault("replica_parameters")
class HidesParameters(Wrapper):
    """Copies of the weights are plain attributes."""

    def copy_to(self, device: torch.device) -> nn.Module:
        replica = super().copy_to(device)
        for module in replica.modules():
            vars(module).update(module._parameters, _parameters={})
        return replica


@KIND.fault("releases_memory")
class KeepsTheLastOutput(Wrapper):
    """A global holds the last output, and so its graph."""

    last: ClassVar[dict[str, Any]] = {}

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        self.last["output"] = super().__call__(*inputs, **kwargs)
        return self.last["output"]


@KIND.fault("releases_memory")
class KeepsTheLastReplicas(Wrapper):
    """A global holds the last replicas."""

    last: ClassVar[dict[int, nn.Module]] = {}

    def replica(self, number: int) -> nn.Module:
        self.last[number] = super().replica(number)
        return self.last[number]


@KIND.fault("placement")
class TakesTheNumberForTheGpu(Wrapper):
    """Chunk i goes to GPU i, whatever the list says."""

    def scatter(self, inputs: Any, kwargs: Any, devices: Devices) -> tuple[list[Any], list[Any]]:
        return super().scatter(inputs, kwargs, [torch.device(devices[0].type, i) for i in range(len(devices))])


@KIND.fault("placement")
class GathersOnTheFirstChunksDevice(Wrapper):
    """The output device is ignored."""

    def gather(self, outputs: Sequence[Any], output_device: torch.device) -> Any:
        first = next(leaf for leaf in tree_leaves(outputs) if leaf is not None)
        return super().gather(outputs, first.device)


@KIND.fault("placement")
class UsesOnlyTheFirstGpu(Wrapper):
    """Every replica runs where the module is."""

    def __init__(self, module: nn.Module, devices: Devices) -> None:
        super().__init__(module, [devices[0]] * len(devices))


@KIND.fault("default_devices", finds_devices=True)
class IndexesAnEmptyListOfGpus(Wrapper):
    """The first GPU is looked up before asking whether there is one."""

    def __init__(self, module: nn.Module, devices: Devices | None) -> None:
        super().__init__(module, devices)
        self.output_device = self.devices[0]
