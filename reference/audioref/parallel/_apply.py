"""Running replicas side by side, each as if the caller had called it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from audioref.parallel._devices import DeviceLike, check_devices
from audioref.parallel._nested import find_tensors


def parallel_apply(
    replicas: Sequence[Callable[..., Any]],
    inputs: Sequence[Any],
    kwargs: Sequence[Mapping[str, Any]] | None = None,
    devices: Iterable[DeviceLike] | None = None,
) -> list[Any]:
    """Call every replica at once, under the caller's grad mode, inference mode, autocast and CUDA streams.

    Args:
        replicas: Replica 0 runs in the calling thread, and each other one in a thread that ends with the call.
        inputs: For each replica, a tuple or list of positional arguments, or a single argument.
        kwargs: For each replica, its keyword arguments.
        devices: For each replica, the device to make current. Default: that of its first input tensor.

    Returns:
        The output of each replica. If any fail, the exception of the lowest-numbered is raised once all have ended,
        with that number added to it.
    """
    count = len(replicas)
    keywords: Sequence[Mapping[str, Any]] = [{}] * count if kwargs is None else kwargs
    checked = None if devices is None else check_devices(devices)
    for name, values in (("inputs", inputs), ("kwargs", keywords), ("devices", checked)):
        if values is not None and len(values) != count:
            raise ValueError(f"{name} must have one entry for each of the {count} replicas, got {len(values)}")
    places = checked or [_first_device(arguments) for arguments in zip(inputs, keywords, strict=True)]
    outputs: list[Any] = [None] * count
    errors: dict[int, BaseException] = {}

    def run(number: int, modes: _CallerModes) -> None:
        arguments = inputs[number] if isinstance(inputs[number], list | tuple) else (inputs[number],)
        try:
            with modes.restored():
                outputs[number] = replicas[number](*arguments, **keywords[number])
        except BaseException as error:  # A thread would swallow even SystemExit.
            errors[number] = error

    started = []
    try:
        for number in range(1, count):
            thread = threading.Thread(target=run, args=(number, _CallerModes(places[number])), name=f"replica {number}")
            thread.start()
            started.append(thread)
        if count:
            run(0, _CallerModes(places[0]))
    finally:
        for thread in started:
            thread.join()
    if errors:
        first = min(errors)
        try:
            raise _with_origin(errors[first], f"in replica {first} on {places[first]}")
        finally:
            # Each traceback refers to `errors`. That cycle would hold every activation until a garbage collection.
            errors.clear()
    return outputs


class _CallerModes:
    """The settings that torch keeps for each thread, and that a new thread therefore lacks."""

    def __init__(self, device: torch.device) -> None:
        self.grad = torch.is_grad_enabled()
        self.inference = torch.is_inference_mode_enabled()
        self.autocast_cache = torch.is_autocast_cache_enabled()
        self.autocast_dtypes = {
            kind: torch.get_autocast_dtype(kind)
            for kind in {"cpu", device.type}
            if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        }
        self.stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.stream is not None:
                stack.enter_context(torch.cuda.device(self.stream.device))
                stack.enter_context(torch.cuda.stream(self.stream))
            if self.inference:
                stack.enter_context(torch.inference_mode())
            stack.enter_context(torch.set_grad_enabled(self.grad))
            for kind, dtype in self.autocast_dtypes.items():
                stack.enter_context(torch.autocast(kind, dtype, cache_enabled=self.autocast_cache))
            yield


def _first_device(arguments: Any) -> torch.device:
    return next((tensor.device for _, tensor in find_tensors(arguments, "")), torch.device("cpu"))


def _with_origin(error: BaseException, origin: str) -> BaseException:
    """``error`` itself, so that its type, attributes and traceback survive, saying where it came from."""
    if isinstance(error, KeyError):
        error.args = (*error.args, origin)  # Handlers read the key from args[0].
    elif not error.args:
        error.args = (origin,)
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]} ({origin})",)
    if origin not in str(error):
        vars(error).setdefault("__notes__", []).append(origin)  # `add_note` needs Python 3.11.
    return error
