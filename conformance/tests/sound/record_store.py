"""Correct stores that are built quite differently from the reference."""

import itertools
import multiprocessing
import os
import pickle
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

import audioref_conformance as ac


class FilePerItem:
    def __init__(self, folder):
        self.files = sorted(Path(folder).glob("*.pt"))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return {"id": index, **torch.load(self.files[index], weights_only=True)}


@ac.record_store
def tensors_in_a_folder(path, items):
    os.mkdir(path)
    for index, item in enumerate(items):
        tensors = {key: torch.from_numpy(value) for key, value in item.items() if isinstance(value, np.ndarray)}
        torch.save(item | tensors, f"{path}/{index:06}.pt")
    print("wrote", path)
    return lambda: FilePerItem(path)


@ac.record_store(items="arrays")
def views_of_a_memory_map(path, items):
    np.save(f"{path}.npy", np.concatenate(items))
    np.save(f"{path}_ends.npy", np.cumsum([len(item) for item in items]))
    return lambda: np.split(np.load(f"{path}.npy", mmap_mode="r"), np.load(f"{path}_ends.npy")[:-1])


@ac.record_store(items="bytes")
def sqlite_with_a_local_class(path, items):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("pragma synchronous = off")
        database.execute("create table items (id integer primary key, data blob)")
        database.executemany("insert into items values (?, ?)", enumerate(map(zlib.compress, items)))

    def query(*statement):
        with closing(sqlite3.connect(path)) as database:
            return database.execute(*statement).fetchone()[0]

    class Table:
        def __len__(self):
            return query("select count(*) from items")

        def __getitem__(self, index):
            return zlib.decompress(query("select data from items where id = ?", (index,)))

    return Table


class SharedHandleUnderALock:
    """Forked workers share the offset, but take turns. It can't be pickled."""

    def __init__(self, path, offsets):
        self.file, self.offsets = Path(path).open("rb", buffering=0), offsets  # noqa: SIM115
        self.lock = multiprocessing.get_context("fork").Lock()

    def __len__(self):
        return len(self.offsets) - 1

    def __getitem__(self, index):
        with self.lock:
            self.file.seek(self.offsets[index])
            return pickle.loads(self.file.read(self.offsets[index + 1] - self.offsets[index]))


@ac.record_store
def shared_handle_under_a_lock(path, items):
    blobs = [pickle.dumps(item) for item in items]
    Path(path).write_bytes(b"".join(blobs))
    return lambda: SharedHandleUnderALock(path, [0, *itertools.accumulate(map(len, blobs))])
