"""Unpickling that admits plain data and NumPy arrays and scalars, and runs no code that the pickle chooses.

It extends the pure-Python unpickler. The C one sizes buffers and its memo table by numbers in the stream, and calls
``__setstate__`` with no hook in between.
"""

import collections
import functools
import io
import pickle
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from audioref.datasets.store import arrays


def load_pickle(data: bytes, trusted: bool) -> Any:
    """The one object that ``data`` holds. Any failure is a ValueError that says why."""
    stream = io.BytesIO(data)
    try:
        value = pickle.load(stream) if trusted else _PlainUnpickler(stream).load()
    except _Refused as error:
        raise ValueError(f"{error}, which is not plain data. If you trust its author, pass trusted=True") from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(f"its pickle is damaged ({type(error).__name__}: {error})") from error
    if stream.tell() != len(data):
        raise ValueError(f"its pickle ends after {stream.tell()} of {len(data)} bytes")
    return value


class _Refused(pickle.UnpicklingError):
    pass


class _Unbuilt:
    """Stands in for an array or dtype until the pickle gives its state."""

    def __init__(self, build: Callable[[Any], Any]) -> None:
        self.build = build
        self.value: Any = None


def _latin1(text: str, encoding: str) -> bytes:
    # Protocols 0 to 2 spell bytes this way. Any other codec's name would import a module.
    if encoding != "latin1":
        raise _Refused(f"its pickle names the codec {encoding!r}")
    return str.encode(text, "latin1")


def _array_class(*_: object) -> NoReturn:
    raise _Refused("its pickle calls numpy.ndarray directly")


_ADMITTED: dict[str, Callable[..., Any]] = {
    # Given a number, bytes() and bytearray() would allocate that much.
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.OrderedDict": collections.OrderedDict,
    "_codecs.encode": _latin1,
    "numpy.dtype": lambda code, *_: _Unbuilt(functools.partial(arrays.build_dtype, code)),
    "numpy.ndarray": _array_class,
    "numpy._core.multiarray._reconstruct": lambda *_: _Unbuilt(arrays.build_array),
    "numpy._core.multiarray.scalar": arrays.scalar_from_bytes,
    "numpy._core.numeric._frombuffer": arrays.array_from_bytes,
}
_OLD_MODULE_NAMES = {
    "__builtin__": "builtins",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
}


def _then_resolve(fetch: Callable[[Any], None]) -> Callable[[Any], None]:
    """``fetch`` from the memo, which still holds the stand-ins of objects that have since been built."""

    def fetch_built(unpickler: Any) -> None:
        fetch(unpickler)
        top = unpickler.stack[-1]
        if isinstance(top, _Unbuilt):
            if top.value is None:
                raise _Refused("its pickle holds an array that contains itself")
            unpickler.stack[-1] = top.value

    return fetch_built


class _PlainUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    memo: dict[int, Any]
    read: Callable[[int], bytes]

    def load(self) -> Any:
        value = super().load()
        # Pickle memoises all that it constructs, so a stand-in left in the result shows here.
        if any(isinstance(entry, _Unbuilt) and entry.value is None for entry in self.memo.values()):
            raise pickle.UnpicklingError("it leaves an array or dtype unfinished")
        return value

    def find_class(self, module: str, name: str) -> Any:
        admitted = _ADMITTED.get(f"{_OLD_MODULE_NAMES.get(module, module)}.{name}")
        if admitted is None:
            raise _Refused(f"its pickle names {module}.{name}")
        return admitted

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if not isinstance(target, _Unbuilt):
            raise _Refused(f"its pickle sets attributes on an object of type {type(target).__name__}")
        self.stack[-1] = target.value = target.build(state)

    def _bytearray(self) -> None:
        # The inherited method allocates the stated length before it reads.
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _extension(self) -> None:
        raise _Refused("its pickle names a registered extension")  # cached extensions bypass find_class

    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.BYTEARRAY8[0]] = _bytearray
    dispatch.update(dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _extension))
    for _opcode in pickle.GET + pickle.BINGET + pickle.LONG_BINGET:
        dispatch[_opcode] = _then_resolve(dispatch[_opcode])
