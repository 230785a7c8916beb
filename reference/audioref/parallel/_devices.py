"""Device arguments, checked and spelt one way."""

import numbers
from collections.abc import Iterable

import torch

DeviceLike = torch.device | str | int


def check_device(name: str, value: object) -> torch.device:
    """``value`` as it appears in ``tensor.device``. An integer is a CUDA index."""
    if isinstance(value, bool) or not isinstance(value, torch.device | str | numbers.Integral):
        raise TypeError(f"{name} must be a torch.device, a string or a GPU index, got {value!r}")
    try:
        device = torch.device("cuda", int(value)) if isinstance(value, numbers.Integral) else torch.device(value)
    except RuntimeError:
        raise ValueError(f"{name} is not a device: {value!r}") from None
    try:
        # Asking the allocator covers every backend, and turns "cuda" into "cuda:0" and "cpu:0" into "cpu".
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(
            f"{name} is not on this machine: {value!r} (torch sees {torch.cuda.device_count()} GPUs)"
        ) from error


def check_devices(values: Iterable[DeviceLike]) -> list[torch.device]:
    """A list of at least one device. A device may repeat."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"devices must be a list of devices, got {values!r}")
    devices = [check_device(f"devices[{position}]", value) for position, value in enumerate(values)]
    if not devices:
        raise ValueError(f"devices must name at least one device, got {values!r}")
    return devices


def suits_cuda_primitives(tensor: torch.Tensor, devices: Iterable[torch.device]) -> bool:
    """Whether ``torch.nn.parallel`` can move ``tensor`` to or from ``devices``.

    Its primitives refuse the CPU, and older releases hand complex tensors back as pairs of reals.
    """
    dense_and_real = tensor.layout == torch.strided and not tensor.is_complex()
    return dense_and_real and all(device.type == "cuda" for device in devices)
