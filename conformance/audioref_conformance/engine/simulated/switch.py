"""Turns the simulation on and off, after a self-test: it leans on parts of torch that any release may change."""

import contextlib
import functools
import pickle
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _pop_mode, _push_mode

from audioref_conformance.engine.simulated import collectives, generators, gradients, runtime, sync_norm, transfers
from audioref_conformance.engine.simulated.calls import Calls
from audioref_conformance.engine.simulated.operations import Operations
from audioref_conformance.engine.simulated.state import NotSimulated, count, is_on, machine, thread

_ABSENT = object()
_for_good = contextlib.ExitStack()
# What torch, Triton, Numba, CuPy and C++ extensions say when they reach for a GPU behind the simulation's back.
_NO_REAL_GPU = re.compile(
    r"no NVIDIA driver|No CUDA GPUs are available|not compiled with CUDA|not linked with support for cuda"
    r"|CUDA driver|cudaErrorNoDevice|cudaErrorInsufficientDriver|libcuda\.so|0 active drivers|CUDA_HOME"
    r"|must be a CUDA tensor|\.is_cuda\(\) to be true|'torch\._C' has no attribute '_cuda|ATen_cuda library",
    re.IGNORECASE,
)


@contextlib.contextmanager
def devices(number: int) -> Iterator[None]:
    """Give this thread, and those that it starts, ``number`` simulated CUDA devices in place of any real ones.

    Afterwards their tensors are plain CPU tensors. Raises ``NotSimulated`` on a torch where the self-test fails.
    """
    if number < 1:
        raise ValueError(f"the number of simulated devices must be at least 1, got {number!r}")
    if is_on():
        raise RuntimeError("devices are simulated already")
    if reason := why_unavailable():
        raise NotSimulated(reason)
    with _simulation(number):
        yield


def turn_on(number: int, self_test: bool = True) -> None:
    """As ``devices``, for the rest of this process. The self-test may be left to the process that started it."""
    _for_good.enter_context(devices(number) if self_test else _simulation(number))


def needs_real_gpu(message: str) -> bool:
    """Whether an error's text shows that code outside torch's Python interface looked for a real GPU."""
    return bool(_NO_REAL_GPU.search(message))


@functools.cache
def why_unavailable() -> str | None:
    """Why devices can't be simulated with this torch, or None if they can."""
    try:
        with _simulation(2), torch.inference_mode(False), torch.enable_grad():
            _self_test()
    except Exception as error:
        return f"devices can't be simulated with torch {torch.__version__}: the self-test raised {error!r}"
    return None


def _self_test() -> None:
    layer = torch.nn.PReLU(init=0.5).cuda()
    output = torch.nn.DataParallel(layer)(torch.tensor([-2.0, -4.0], device="cpu"))
    output.sum().backward()
    gradient = pickle.loads(pickle.dumps(layer.weight.grad)).to(1)
    with count() as counts:
        found = [str(output[1:].device), str(gradient.device), gradient.item()]
    drawn = torch.rand(1, device="cuda:1", generator=torch.Generator("cuda:1"))
    with contextlib.suppress(RuntimeError):
        found.append(output + drawn)
    if (found, counts.waits) != (["cuda:0", "cuda:1", -6.0], 1):
        raise AssertionError(f"found {found} after {counts.waits} waits")


@contextlib.contextmanager
def _simulation(number: int) -> Iterator[None]:
    start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def start_in_modes(new: threading.Thread) -> None:
        with _modes():
            start_thread(new)

    with contextlib.ExitStack() as stack:
        stack.callback(machine.reset, 0)
        machine.reset(number)
        thread.device = 0
        for part in (runtime, transfers, gradients, collectives, sync_norm):
            for owner, attributes in part.patches():
                for name, value in attributes.items():
                    stack.enter_context(_replaced(owner, name, value))
        stack.enter_context(_replaced(threading.Thread, "_bootstrap_inner", start_in_modes))
        generators.apply_waiting_seeds()
        stack.enter_context(_modes())
        yield


@contextlib.contextmanager
def _modes() -> Iterator[None]:
    # Entering a dispatch mode by `with` also sets flags that all threads share.
    operations = Operations()  # Held here, since torch 2.4 frees a mode that it pops before it has returned it.
    _push_mode(operations)
    try:
        with Calls():
            yield
    finally:
        _pop_mode()


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
