"""Spreads work that releases the GIL over as many threads as torch uses.

Numba's own pools are unsafe either after a fork or under concurrent callers.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def in_threads(work: Callable[[int], None], pieces: range) -> None:
    """Call ``work`` once on each piece. A thread takes the next piece when it is free."""
    waiting = iter(pieces)
    errors: list[BaseException] = []

    def drain(_: object = None) -> None:
        try:
            while not errors and (piece := next(waiting, None)) is not None:
                work(piece)
        except BaseException as error:
            errors.append(error)

    count = min(torch.get_num_threads(), len(pieces))
    if count > 1 and (parallel := _torch_pool()):
        # The whole pool: GNU OpenMP ends the threads that a smaller team leaves out.
        parallel(_TASK(drain), None, torch.get_num_threads(), 0)
    else:
        helpers = [threading.Thread(target=drain) for _ in range(count - 1)]
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


@functools.cache
def _torch_pool() -> Any:
    """The entry to torch's OpenMP threads, if it has one.

    They spin for milliseconds after each torch operation, so threads of our own would have to fight them for cores.
    """
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes, parallel.restype = (_TASK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint), None
    return parallel
