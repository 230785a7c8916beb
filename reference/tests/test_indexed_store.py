import fractions
import gc
import gzip
import os
import pickle
import re
import signal

import numpy as np
import pytest

from audioref import IndexedDataset, IndexedDatasetBuilder
from audioref.datasets.store import reader

ITEMS = [{"name": "a"}, [1, 2, 3], "third", None]


def build(path, items=ITEMS):
    with IndexedDatasetBuilder(path) as builder:
        for item in items:
            builder.add_item(item)
    return path


def write_index(path, fields):
    with open(f"{path}.idx", "wb") as file:
        np.save(file, fields)


def write_chunked(path, compress=True, items=ITEMS, **changes):
    """Four items in GeneFace's format, two to a chunk."""
    blobs = [gzip.compress(pickle.dumps(item)) if compress else pickle.dumps(item) for item in items]
    offsets = np.cumsum([512, *map(len, blobs)]).tolist()
    meta = {"chunk_begin": [0, offsets[2]], "gzip": compress}
    index = pickle.dumps({"offsets": offsets, "id2pos": {}, "meta": meta} | changes)
    header = (len(index).to_bytes(32, "little") + index).ljust(512, b"\0")
    path.with_suffix(".data").write_bytes(header + b"".join(blobs[:2]))
    path.with_suffix(".1.data").write_bytes(b"".join(blobs[2:]))
    return path


def files(path):
    return sorted(file.name for file in path.parent.iterdir())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "train"


def test_the_builder_writes_the_copied_format(path):
    blobs = [pickle.dumps(item, 4) for item in ITEMS]
    assert files(build(path)) == ["train.data", "train.idx"]
    assert path.with_suffix(".data").read_bytes() == b"".join(blobs)
    index = np.load(f"{path}.idx", allow_pickle=True).item()
    assert index == {"offsets": np.cumsum([0, *map(len, blobs)]).tolist()}


@pytest.mark.parametrize("write", [build, write_chunked, lambda path: write_chunked(path, compress=False)])
def test_items_come_back_in_any_order_and_after_pickling(path, write):
    store = IndexedDataset(write(path))
    assert (len(store), list(store), store.keys()) == (4, ITEMS, [])
    clone = pickle.loads(pickle.dumps(store))
    assert [clone[np.int64(i)] for i in (3, 0, 2, 2)] == [ITEMS[i] for i in (3, 0, 2, 2)]
    assert store[0] is not store[0]


def test_an_empty_store_has_no_items(path):
    assert list(IndexedDataset(build(path, []))) == []


@pytest.mark.parametrize("position", [-1, -5, 4, 5, 1000])
def test_a_position_outside_the_store_is_named(path, position):
    with pytest.raises(IndexError, match=f"train has 4 items, so no item {position}"):
        IndexedDataset(build(path))[position]


def test_string_keys_and_positions_both_work(path):
    store = IndexedDataset(write_chunked(path, id2pos={"x": 2, "y": 0}))
    assert (store.keys(), store["x"], store["y"], store[1]) == (["x", "y"], ITEMS[2], ITEMS[0], ITEMS[1])
    with pytest.raises(KeyError, match="train has no key 'z'"):
        store["z"]


def test_integer_keys_are_never_taken_for_positions(path):
    store = IndexedDataset(write_chunked(path, id2pos={0: 3, 70: 1}))
    assert (store[0], store[np.int64(70)], store.read(0), list(store)) == (ITEMS[3], ITEMS[1], ITEMS[0], ITEMS)
    with pytest.raises(KeyError, match="has no key 1"):
        store[1]


@pytest.mark.parametrize("name", ["indexed", "chunked"])
def test_the_real_stores_hold_their_known_items(shared_data, name):
    items = list(IndexedDataset(shared_data / "stores" / name / "train"))
    assert [item["item_name"] for item in items] == [f"speech_{i}" for i in range(4)]
    assert [(len(item["mel"]), len(item["wav"])) for item in items] == [(n, n * 256) for n in (120, 80, 40, 100)]
    assert [item["mel"].sum() for item in items] == pytest.approx([-22803.4, -17833.6, -7638.0, -18949.8], abs=0.05)


def test_other_classes_need_trust(path):
    build(path, [1, fractions.Fraction(1, 3)])
    assert IndexedDataset(path, trusted=True)[1] == fractions.Fraction(1, 3)
    with pytest.raises(
        ValueError, match=r"item 1 of .*train\.data: its pickle names fractions\.Fraction.*trusted=True"
    ):
        IndexedDataset(path)[1]


def test_both_kinds_of_index_need_trust_too(path):
    write_chunked(path, note=fractions.Fraction(1, 3))
    write_index(build(path.with_name("dev"), []), {"offsets": [0], "note": fractions.Fraction(1, 3)})
    for store, size in (path, 4), (path.with_name("dev"), 0):
        assert len(IndexedDataset(store, trusted=True)) == size
        with pytest.raises(ValueError, match=rf"{store.name}\.idx.*names fractions\.Fraction"):
            IndexedDataset(store)


@pytest.mark.parametrize(("write", "suffix"), [(build, ".data"), (write_chunked, ".1.data")])
@pytest.mark.parametrize(("past_item_2", "lost"), [(1, 3), (0, 3), (-1, 2)])
def test_truncation_names_the_file_and_the_first_item_lost(path, write, suffix, past_item_2, lost):
    file = write(path).with_suffix(suffix)
    last = len(pickle.dumps(None, 4) if write is build else gzip.compress(pickle.dumps(None)))
    size = file.stat().st_size - last + past_item_2
    os.truncate(file, size)
    with pytest.raises(ValueError, match=f"{file.name} is truncated: it has {size} bytes, but item {lost} ends at"):
        IndexedDataset(path)


@pytest.mark.parametrize(("write", "suffix"), [(build, ".idx"), (write_chunked, ".data")])
def test_an_index_cut_anywhere_is_named(path, write, suffix):
    file = write(path).with_suffix(suffix)
    for size in reversed(range(file.stat().st_size)):
        os.truncate(file, size)
        with pytest.raises(ValueError, match=re.escape(file.name)):
            IndexedDataset(path)


def test_data_longer_than_its_index_is_refused(path):
    write_index(build(path, [None, None]), {"offsets": [0, 4]})
    with pytest.raises(ValueError, match=r"train\.data has 8 bytes, but .*train\.idx describes 4"):
        IndexedDataset(path)


def test_missing_files_are_named(path):
    with pytest.raises(FileNotFoundError, match=r"no store at .*train: .*train\.data is missing"):
        IndexedDataset(path)
    write_chunked(path).with_suffix(".1.data").unlink()
    with pytest.raises(FileNotFoundError, match=r"train\.1\.data is missing: it holds items 2 to 3"):
        IndexedDataset(path)
    build(path).with_suffix(".idx").unlink()
    with pytest.raises(ValueError, match=r"train\.idx is missing, and .*killed while finalising\. Restore the \.idx"):
        IndexedDataset(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"offsets": []}, "'offsets' must be a list of byte positions"),
        ({"offsets": [-1, 5]}, "'offsets' must be a list of byte positions"),
        ({"offsets": [0, 1.5]}, "'offsets' must be a list of byte positions"),
        ({"offsets": [0, 2**63]}, "'offsets' must be a list of byte positions"),
        ({"offsets": np.array([0, 9, 9])}, "'offsets' must rise, but entry 2 is 9"),
        ({"offsets": [512, 2**62]}, f"item 0 ends at {2**62}"),
        ({"meta": {"chunk_begin": [1]}}, "'chunk_begin' must start at 0, got 1"),
        ({"meta": 3}, "'meta' must be a dict, got int"),
        ({"id2pos": {"x": 4}}, "'id2pos' puts 'x' at 4, outside the 4 items"),
        ({"id2pos": {"x": -1}}, "'id2pos' puts 'x' at -1"),
        ({"id2pos": {"x": "y"}}, "'id2pos' puts 'x' at 'y'"),
    ],
)
def test_a_nonsensical_index_is_explained(path, changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        IndexedDataset(write_chunked(path, **changes))


@pytest.mark.parametrize(
    ("saved", "cause"), [(np.arange(3), "it holds no pickled object"), ({}, "it has no 'offsets'")]
)
def test_another_npy_file_is_no_index(path, saved, cause):
    write_index(build(path), saved)
    with pytest.raises(ValueError, match=f"train.idx is not a store's index: {cause}"):
        IndexedDataset(path)


@pytest.mark.parametrize("byte", [0, 10, -1])
def test_a_damaged_item_is_named_and_spoils_no_other(path, byte):
    file = write_chunked(path).with_suffix(".1.data")
    data = bytearray(file.read_bytes())
    data[byte] ^= 0xFF
    file.write_bytes(data)
    store = IndexedDataset(path)
    with pytest.raises(ValueError, match=rf"can't read item {3 if byte < 0 else 2} of .*train\.1\.data"):
        list(store)
    assert store[1] == ITEMS[1]


def test_an_open_store_survives_a_touch_and_notices_a_rebuild(path):
    store = IndexedDataset(build(path))
    os.utime(f"{path}.data", (1, 1))
    assert list(store) == ITEMS
    build(path, ITEMS[::-1])
    with pytest.raises(ValueError, match=r"item 0 .*rebuilt since it was opened"):
        store[0]


def test_a_store_survives_a_change_of_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    builder = IndexedDatasetBuilder(build("train"))
    store = IndexedDataset("train")
    monkeypatch.chdir(path.parent.parent)
    assert list(store) == ITEMS
    builder.finalize()
    assert len(IndexedDataset(path)) == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("write_old", [build, write_chunked])
def test_a_build_killed_at_any_step_leaves_the_old_store_or_none(path, write_old):
    def build_until_killed(steps):
        def counted(call):
            def step(*arguments):
                if next(steps, None) is None:
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*arguments)

            return step

        os.fsync, os.replace = counted(os.fsync), counted(os.replace)
        build(path, ITEMS[::-1])  # as many bytes as the old store, so that no size gives a mixture away

    outcomes = []
    for steps in range(5):
        write_old(path)
        if (child := os.fork()) == 0:
            try:
                build_until_killed(iter(range(steps)))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        try:
            store = IndexedDataset(path)
        except ValueError:
            outcomes.append(None)
        else:
            outcomes.append(list(store))
    assert outcomes == [ITEMS, ITEMS, None if write_old is build else ITEMS, None, ITEMS[::-1]]


def test_a_failed_or_abandoned_build_leaves_no_trace(path):
    build(path)
    with pytest.raises(TypeError, match="generator"):
        build(path, [1, (x for x in "ab")])
    IndexedDatasetBuilder(path).add_item(1)
    gc.collect()
    assert (files(path), list(IndexedDataset(path))) == (["train.data", "train.idx"], ITEMS)


def test_a_rejected_item_changes_nothing_and_a_finished_builder_says_so(path):
    with IndexedDatasetBuilder(path) as builder:
        builder.add_item(1)
        with pytest.raises(TypeError):
            builder.add_item([bytes(100_000), (x for x in "ab")])
        builder.add_item(2)
        assert len(builder) == 2
        builder.finalize()
    assert list(IndexedDataset(path)) == [1, 2]
    for call in builder.finalize, lambda: builder.add_item(3):
        with pytest.raises(ValueError, match="train is already finished"):
            call()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda path: IndexedDataset(3), TypeError, "path must be a string or a path, got 3"),
        (lambda path: IndexedDatasetBuilder(None), TypeError, "path must be a string or a path, got None"),
        (lambda path: IndexedDataset(path, trusted="no"), TypeError, "trusted must be True or False, got 'no'"),
        (lambda path: IndexedDataset(build(path))["a"], TypeError, "position must be an integer, got 'a'"),
        (lambda path: IndexedDatasetBuilder(path / "x"), FileNotFoundError, "its folder does not exist"),
    ],
)
def test_a_bad_argument_is_named(path, call, error, message):
    with pytest.raises(error, match=message):
        call(path)


@pytest.mark.parametrize("entry", [1, 2, 3, 4])
def test_the_first_offset_that_falls_is_named_with_its_value(path, entry):
    offsets = [600, 610, 620, 630, 640, 5]
    offsets[entry] = 77
    with pytest.raises(ValueError, match=f"'offsets' must rise, but entry {entry} is 77$"):
        IndexedDataset(write_chunked(path, offsets=offsets))


def test_a_header_length_of_zero_is_refused(path):
    path.with_suffix(".data").write_bytes(bytes(64))
    with pytest.raises(ValueError, match="first 32 bytes are not a length that fits its 64 bytes"):
        IndexedDataset(path)


def test_a_gzip_item_may_be_large_or_expand_greatly_but_not_both_unless_trusted(path, monkeypatch):
    monkeypatch.setattr(reader, "_ALWAYS_ALLOWED_BYTES", 100_000)
    items = [bytes(90_000), np.random.default_rng(0).bytes(200_000), bytes(200_000), None]
    store = IndexedDataset(write_chunked(path, items=items))
    assert [store[0], store[1]] == items[:2]
    with pytest.raises(ValueError, match=r"item 2 of .*expand past the limit of 100,000\. .*trusted=True"):
        store[2]
    assert IndexedDataset(path, trusted=True)[2] == items[2]
