"""A small, sound wrapper. Each fault overrides one of its steps."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

Devices = Sequence[torch.device]


class Wrapper:
    def __init__(self, module: nn.Module, devices: Devices | None) -> None:
        self.module = module
        self.devices = devices or [torch.device("cuda", index) for index in range(torch.cuda.device_count())]

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.devices:
            return self.module(*inputs, **kwargs)
        chunks, keywords = self.scatter(inputs, kwargs, self.devices)
        replicas = [self.replica(number) for number in range(len(chunks))]
        with ThreadPoolExecutor(len(replicas)) as pool:
            jobs = [
                pool.submit(self.run, number, self.modes(), *job)
                for number, job in enumerate(zip(replicas, chunks, keywords, strict=True))
            ]
        return self.gather([job.result() for job in jobs], self.devices[0])

    def scatter(self, inputs: Any, kwargs: Any, devices: Devices) -> tuple[list[Any], list[Any]]:
        spans = self.spans(len(next(leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor))), len(devices))
        pieces = [self.piece((inputs, kwargs), span, device) for span, device in zip(spans, devices, strict=False)]
        return [piece[0] for piece in pieces], [piece[1] for piece in pieces]

    def spans(self, rows: int, count: int) -> list[range]:
        count = min(rows, count)
        return [range(-(-rows * number // count), -(-rows * (number + 1) // count)) for number in range(count)]

    def piece(self, value: Any, span: range, device: torch.device) -> Any:
        return tree_map_only(Tensor, lambda tensor: tensor.narrow(0, span.start, len(span)).to(device), value)

    def replica(self, number: int) -> nn.Module:
        return self.module if number == 0 else self.copy_to(self.devices[number])

    def copy_to(self, device: torch.device) -> nn.Module:
        replica = copy.deepcopy(self.module).to(device)
        for original, copied in zip(self.module.modules(), replica.modules(), strict=True):
            for name, parameter in original.named_parameters(recurse=False):
                copied._parameters[name] = self.copy_parameter(parameter, device)  # type: ignore[assignment]
        return replica

    def copy_parameter(self, parameter: Tensor, device: torch.device) -> Tensor:
        return parameter.to(device, copy=True)

    def modes(self) -> list[Callable[[], Any]]:
        """Contexts that give a thread the caller's grad mode and autocast."""
        kind = self.devices[0].type
        grad, dtype, enabled = torch.is_grad_enabled(), torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        return [lambda: torch.set_grad_enabled(grad), lambda: torch.autocast(kind, dtype, enabled)]

    def run(self, number: int, modes: list[Callable[[], Any]], replica: nn.Module, inputs: Any, kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode())
            try:
                return replica(*inputs, **kwargs)
            except Exception as error:
                return self.failed(number, error)

    def failed(self, number: int, error: Exception) -> Any:
        raise type(error)(f"replica {number}: {error}") from error

    def gather(self, outputs: Sequence[Any], output_device: torch.device) -> Any:
        def join(*parts: Any) -> Any:
            return None if parts[0] is None else self.join([part.to(output_device) for part in parts])

        return tree_map(join, *outputs)

    def join(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts) if parts[0].ndim else torch.stack(parts)
