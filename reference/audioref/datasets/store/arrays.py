"""NumPy objects rebuilt from their pickled parts.

NumPy's own ``__setstate__`` methods believe what they are told: sizes, offsets, and whether bytes are pointers. These
functions use the public constructors instead, and never allocate more than the data that is there.
"""

import math
from typing import Any

import numpy as np


def build_dtype(code: str, state: tuple[Any, ...]) -> np.dtype:
    """The dtype that was pickled as ``dtype(code)`` with ``state``."""
    _, byte_order, subarray, names, fields, item_size = state[:6]
    if subarray is not None:
        return np.dtype((_real_dtype(subarray[0]), subarray[1]))
    if names is not None:
        formats = [_real_dtype(fields[name][0]) for name in names]
        offsets = [fields[name][1] for name in names]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": item_size})
    if code in ("M8", "m8"):
        unit, count = state[8][1][:2]
        code += "" if unit == b"generic" else f"[{count:d}{unit.decode()}]"
    return np.dtype(byte_order + ("O" if code in ("O4", "O8") else code))


def build_array(state: tuple[Any, ...]) -> np.ndarray:
    """The array that was pickled with ``state`` under protocols 0 to 4."""
    _, shape, dtype, fortran, data = state
    if _real_dtype(dtype).kind != "O":
        return array_from_bytes(data, dtype, shape, "F" if fortran else "C")
    if not isinstance(data, list):
        raise ValueError("an array of objects comes without its list of objects")
    return np.fromiter(data, dtype=object, count=len(data)).reshape(shape)


def array_from_bytes(
    data: Any, dtype: np.dtype, shape: tuple[int, ...], order: Any, axis_order: tuple[int, ...] | None = None
) -> np.ndarray:
    """A writable array that holds a copy of ``data``."""
    if _real_dtype(dtype).hasobject:
        raise ValueError(f"values of dtype {dtype} hold objects, and can't be read from bytes")
    if not isinstance(data, bytes | bytearray | memoryview) or len(data) != math.prod(map(int, shape)) * dtype.itemsize:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} disagrees with the length of its data")
    flat = np.frombuffer(data, dtype).copy()
    return flat.reshape(shape, order=order) if axis_order is None else flat.reshape(shape).transpose(axis_order)


def scalar_from_bytes(dtype: np.dtype, data: bytes) -> Any:
    if _real_dtype(dtype).kind in "SU" and dtype.itemsize == 0:
        return dtype.type()
    return array_from_bytes(data, dtype, (), "C")[()]


def _real_dtype(value: object) -> np.dtype:
    if not isinstance(value, np.dtype):
        raise ValueError(f"expected a dtype, got {type(value).__name__}")
    return value
