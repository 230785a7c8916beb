"""Random numbers on devices. As on CUDA, a state is a seed and an offset, and the draws are not the CPU's."""

import contextlib
import secrets
import struct
import threading
from collections.abc import Iterator
from typing import Any

import torch

from audioref_conformance.engine.simulated.state import HOST, device_at, place_named

CpuGenerator = torch.Generator
_DEFAULT_SEED = 67280421310721
_STATE = struct.Struct("<QQ")
_drawing = threading.RLock()


class DeviceGenerator(CpuGenerator):
    """To C++ it is a CPU generator, which is seeded afresh for each operation."""

    def __new__(cls, place: int) -> "DeviceGenerator":
        return super().__new__(cls)

    def __init__(self, place: int) -> None:
        self._place, self._seed, self._offset = place, _DEFAULT_SEED, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceGenerator, (self._place,), vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return device_at(self._place)

    def manual_seed(self, seed: int) -> "DeviceGenerator":
        self._seed, self._offset = CpuGenerator().manual_seed(seed).initial_seed(), 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "DeviceGenerator":
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8, device="cpu")

    def set_state(self, state: torch.Tensor) -> "DeviceGenerator":
        if state.dtype != torch.uint8 or not state.is_cpu:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(state.tolist()))
        return self

    def next_seed(self) -> int:
        self._offset += 4
        return hash((self._seed, self._offset))


def default_generator(place: int) -> DeviceGenerator:
    """Unlike one that ``torch.Generator`` makes, a device's own generator starts from a random seed."""
    generator = DeviceGenerator(place)
    generator.seed()
    return generator


def apply_waiting_seeds() -> None:
    """torch holds back the seeds that it is given before CUDA starts."""
    for seed_devices, _ in filter(None, torch.cuda._lazy_seed_tracker.get_calls()):
        seed_devices()


def make_generator(device: Any = "cpu") -> torch.Generator:
    place = place_named(device)
    return CpuGenerator(device) if place == HOST else DeviceGenerator(place)


def prepare(generator: torch.Generator, place: int) -> None:
    """Before an operation at ``place`` draws from ``generator``."""
    expected = device_at(place).type
    if generator.device.type != expected:
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{generator.device.type}'")
    if isinstance(generator, DeviceGenerator):
        CpuGenerator.manual_seed(generator, generator.next_seed())


@contextlib.contextmanager
def drawing_at(place: int) -> Iterator[None]:
    """Lend the CPU's default generator to a device, since kernels such as dropout take no other."""
    with _drawing:
        if place < 0:
            yield
            return
        state = torch.default_generator.get_state()
        generator: Any = torch.cuda.default_generators[place]
        torch.default_generator.manual_seed(generator.next_seed())
        try:
            yield
        finally:
            torch.default_generator.set_state(state)
