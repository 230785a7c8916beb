"""Readers that keep files open, in forked workers."""

import os
from collections.abc import Callable
from pathlib import Path

import torch

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import inputs, noise, read, read_sound, written
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.toolkit import Skipped, expect


@KIND.must(**inputs([{"duration": 0.25, "sample_rate": 16000}]))
def worker_safe(trial: ClipReaderTrial, duration: float, sample_rate: int) -> None:
    """A forked worker doesn't read through a file handle that its parent opened.

    Processes share such a handle's offset, so DataLoader workers now and then get one another's audio.
    """
    if not os.path.isdir("/dev/fd"):
        raise Skipped("this machine doesn't list a process's open files")
    # Long enough that no read-ahead buffer spans both of the workers' windows.
    seconds = 4 * duration + 2**19 / sample_rate
    with written(trial, noise(round(seconds * sample_rate)), sample_rate) as path:
        read_sound(trial, path, duration, duration, sample_rate)
        kept = _descriptors(path)
        if not kept:
            return
        # Two workers, since just closing an inherited C stream moves the offset too, but always to one place.
        offsets = []
        for center in (round(seconds / 2, 3), round(seconds - duration, 3)):
            _in_forked_worker(lambda: read(trial, path, center, duration, sample_rate))  # noqa: B023
            offsets.append([os.lseek(descriptor, 0, os.SEEK_CUR) for descriptor in kept])
    expect(
        offsets[0] == offsets[1],
        f"a read in a forked worker moved the parent's own handle from byte {max(offsets[0])} to {max(offsets[1])}; "
        "open files again when os.getpid() changes",
    )


def _descriptors(path: Path) -> list[int]:
    """This process's open descriptors of the file."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        try:
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                found.append(descriptor)
        except OSError:  # that of the listing itself
            continue
    return found


def _in_forked_worker(work: Callable[[], object]) -> None:
    child = os.fork()
    if child == 0:
        status = 1
        try:
            torch.set_num_threads(1)  # as DataLoader's workers do: the parent's thread pool is gone
            work()
            status = 0
        finally:
            os._exit(status)
    expect(os.waitpid(child, 0)[1] == 0, "a read that works in the parent raises or crashes in a forked worker")
