"""Every pickle here is harmless, also to an unpickler without guards."""

import codecs
import collections
import pickle
import tracemalloc

import numpy as np
import pytest

from audioref.datasets.store.unpickling import load_pickle

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
RECONSTRUCT, EMPTY_ARRAY, _ = np.zeros(1).__reduce__()
RECORD = np.dtype({"names": ["a", "b"], "formats": [">i2", ("f4", (2,))], "offsets": [0, 4], "itemsize": 16})
NUMPY_VALUES = [
    np.arange(6, dtype=np.float16).reshape(2, 3),
    np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)),
    np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
    np.zeros((0, 80), np.float32),
    np.array(1 + 2j),
    np.array([True, False]),
    np.array(["sil", "é"]),
    np.array([b"ab"]),
    np.array([[{"a": 1}, None], ["b", 2]], dtype=object).T,
    np.array([1, 2], "M8[5ms]"),
    np.array([1], "m8"),
    np.array([(1, (2, 3))], RECORD),
    np.float64(1.5),
    np.bool_(True),
    np.str_("é"),
    np.str_(""),
    np.bytes_(b""),
]


class Call:
    """Pickles as ``function(*arguments)``, then given ``state``."""

    def __init__(self, function, arguments, state=None):
        self.parts = function, arguments, state

    def __reduce__(self):
        return self.parts


def load(data):
    return load_pickle(data, trusted=False)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_plain_data_comes_back(protocol):
    value = [None, True, 2**70, 0.5, 1j, "é", b"", b"\xff", bytearray(b"a"), bytearray(), (1,), {1}, frozenset([2])]
    value.append(collections.OrderedDict(b=1, a={}))
    assert repr(load(pickle.dumps(value, protocol))) == repr(value)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_numpy_values_come_back_writable_and_shared_as_they_were(protocol):
    *values, again = load(pickle.dumps([*NUMPY_VALUES, NUMPY_VALUES[0]], protocol))
    assert again is values[0]
    for value, expected in zip(values, NUMPY_VALUES, strict=True):
        assert (type(value), value.dtype, value.shape) == (type(expected), expected.dtype, expected.shape)
        assert np.array_equal(value, expected)
        assert isinstance(value, np.generic) or value.flags.writeable


@pytest.mark.parametrize("package", [b"numpy.core", b"numpy._core"])
def test_pickles_of_numpy_1_and_2_both_load(package):
    data = pickle.dumps([np.arange(3), np.float32(2)], 2).replace(b"numpy._core", b"numpy.core")
    array, scalar = load(data.replace(b"numpy.core", package))
    assert (array.tolist(), scalar) == ([0, 1, 2], 2)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Call(print, ("ran",)), "names builtins.print, which is not plain data"),
        (Call(np.zeros, (3,)), "names numpy.zeros"),
        (Call(np.ndarray, (3,)), "calls numpy.ndarray directly"),
        (Call(codecs.encode, ("a", "rot13")), "names the codec 'rot13'"),
        (Call(collections.OrderedDict, (), {"a": 1}), "sets attributes on an object of type OrderedDict"),
        (Call(bytearray, (5,)), "is damaged"),
        (Call(bytes, (5,)), "is damaged"),
        (Call(RECONSTRUCT, EMPTY_ARRAY), "leaves an array or dtype unfinished"),
        (Call(RECONSTRUCT, EMPTY_ARRAY, (1, (9,), np.dtype("f4"), False, b"1234")), "disagrees with the length"),
        (Call(RECONSTRUCT, EMPTY_ARRAY, (1, (1,), "f4", False, b"1234")), "expected a dtype, got str"),
        (Call(RECONSTRUCT, EMPTY_ARRAY, (1, (1,), np.dtype("O"), False, bytes(8))), "without its list of objects"),
        (np.zeros(1, [("a", "O")]), "hold objects, and can't be read from bytes"),
    ],
)
def test_anything_else_is_refused_before_it_runs(value, message, capsys):
    with pytest.raises(ValueError, match=message):
        load(pickle.dumps(value, 4))
    assert capsys.readouterr().out == ""


def test_an_array_that_contains_itself_is_refused():
    array = np.empty(1, object)
    array[0] = array
    with pytest.raises(ValueError, match="contains itself"):
        load(pickle.dumps(array))


@pytest.mark.parametrize(
    ("data", "message"),
    [(pickle.EXT1 + b"\x01.", "names a registered extension"), (b"N.N.", "ends after 2 of 4 bytes"), (b"", "EOFError")],
)
def test_a_malformed_pickle_is_explained(data, message):
    with pytest.raises(ValueError, match=message):
        load(data)


@pytest.mark.parametrize("opcode", ["BINBYTES8", "BINUNICODE8", "BYTEARRAY8", "FRAME", "LONG_BINPUT"])
def test_a_stated_length_allocates_nothing(opcode):
    data = pickle.NONE + getattr(pickle, opcode) + (10**7).to_bytes(8, "little")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="is damaged"):
            load(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10**6
