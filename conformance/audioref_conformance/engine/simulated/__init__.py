"""Simulated CUDA devices: tensors that hold real values on the CPU, report ``cuda:i`` and keep CUDA's rules.

::

    with simulated.devices(2):
        layer = torch.nn.Linear(4, 4).cuda()
        with simulated.count() as counts:
            layer(torch.ones(4, device="cuda")).sum().item()
        assert counts.waits == 1

The device is a mark on a tensor's storage (``state``). A function mode shows that mark to Python (``calls``), and a
dispatch mode carries it through each operation (``operations``). The other modules stand in for parts of torch that
need a driver. Values come from CPU kernels, so they show nothing about a GPU's speed, rounding, memory or races.
"""

from audioref_conformance.engine.simulated.state import Counts, NotSimulated, count, is_on, take_refusal
from audioref_conformance.engine.simulated.switch import devices, needs_real_gpu, turn_on, why_unavailable

__all__ = [
    "Counts",
    "NotSimulated",
    "count",
    "devices",
    "is_on",
    "needs_real_gpu",
    "take_refusal",
    "turn_on",
    "why_unavailable",
]
