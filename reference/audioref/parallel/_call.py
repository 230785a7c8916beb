"""The four stages as one call."""

from collections.abc import Iterable
from typing import Any, Literal

import torch

from audioref.parallel._apply import parallel_apply
from audioref.parallel._devices import DeviceLike, check_device, check_devices
from audioref.parallel._gather import check_options, gather
from audioref.parallel._lists import Lists, check_lists
from audioref.parallel._nested import map_leaves
from audioref.parallel._replicate import check_module, replicate
from audioref.parallel._scatter import chunk_sizes, split


def data_parallel(
    module: torch.nn.Module,
    *inputs: Any,
    devices: Iterable[DeviceLike] | None = None,
    output_device: DeviceLike | None = None,
    reduce: Literal["mean"] | None = None,
    pad_value: float | None = None,
    lists: Lists = None,
    **kwargs: Any,
) -> Any:
    """``module(*inputs, **kwargs)``, with axis 0 split over ``devices`` and one replica for each chunk.

    If ``module`` is deterministic and treats rows independently, outputs and gradients equal those of the plain call.
    Its buffers follow replica 0. Nothing is kept between calls.

    Args:
        module: On ``devices[0]``.
        inputs: Tensors (B, ...), nested or not, and anything else; see ``scatter``. ``kwargs`` are split the same way.
        devices: Default: every GPU, and without one a plain call. A device may repeat, as in ``["cpu"] * 3``.
        output_device: Where the outputs go. Default: ``devices[0]``.
        reduce: 0-d outputs become a vector with one entry for each replica, or with ``"mean"`` their 0-d mean,
            weighted by chunk size.
        pad_value: Pads outputs whose trailing shapes differ between replicas, which is otherwise an error.
        lists: Whether to ``"split"`` or ``"share"`` a list with one entry for each row, such as the batch's texts.
    """
    check_module(module)
    check_options(reduce, pad_value)
    check_lists(lists)
    destination = None if output_device is None else check_device("output_device", output_device)
    if devices is None and not torch.cuda.is_available():
        output = module(*inputs, **kwargs)
        return output if destination is None else map_leaves(lambda tensor: tensor.to(destination), output)

    available = check_devices(range(torch.cuda.device_count()) if devices is None else devices)
    arguments = {"inputs": inputs, "kwargs": kwargs}
    sizes = chunk_sizes(arguments, len(available))
    used = available[: len(sizes)]
    # Inputs first: their copies from the host overlap the broadcast of the weights.
    positional, keywords = zip(*(chunk.values() for chunk in split(arguments, sizes, used, lists)), strict=True)
    outputs = parallel_apply(replicate(module, used), positional, keywords, used)
    return gather(outputs, destination or used[0], reduce=reduce, chunk_sizes=sizes, pad_value=pad_value)
