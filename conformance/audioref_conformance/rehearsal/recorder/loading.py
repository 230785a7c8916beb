"""Tells what went into each batch, in a worker too: the generators that it drew from, and the files that it opened."""

import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import fetch

from audioref_conformance.rehearsal import guard
from audioref_conformance.rehearsal.events import Loaded
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import items, recordings
from audioref_conformance.rehearsal.recorder.moments import loading, observe, run
from audioref_conformance.rehearsal.recorder.tensors import digest

# Where a generator is, and which stream it is in: a small draw changes the first alone, and seeding changes both.
Position = tuple[int, int]

_opened: list[str] = []


def _fetch(real: Function, fetcher: Any, index: Any) -> Any:
    before = observe(_positions, fetcher)
    _opened.clear()
    recordings.forget()
    with loading():
        batch = real(fetcher, index)
    observe(_tell_of_loading, fetcher, index, batch, before or {})
    return batch


for _fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
    around(_fetcher, "fetch")(_fetch)


def _note_open(path: str, writing: bool) -> None:
    if run.loading and not writing and len(_opened) < 256 and not path.endswith((".py", ".pyc")):
        _opened.append(path)


guard.open_listeners.append(_note_open)


def _tell_of_loading(fetcher: Any, index: Any, batch: Any, before: dict[str, Position]) -> None:
    after = _positions(fetcher)
    # A dataset that seeds a generator for each item ends in another stream, wherever it began.
    draws = {
        name: hash((start, after[name][1]))
        for name, (start, _) in before.items()
        if after.get(name, before[name]) != before[name]
    }
    heard = recordings.heard_in(batch)
    files = tuple(each.path for each in heard) or tuple(_opened)
    is_map = isinstance(fetcher, fetch._MapDatasetFetcher)
    tell(Loaded(items.keys_of(index)[0] if is_map else (), draws, files, heard))


def _positions(fetcher: Any) -> dict[str, Position]:
    generators: dict[str, Any] = {"Python's random": random._inst, "torch's generator": torch.default_generator}  # type: ignore[attr-defined]
    generators["NumPy's global generator"] = np.random.mtrand._rand
    for owner in (fetcher.dataset, fetcher.collate_fn):
        generators |= dict(_generators_in(owner, type(owner).__name__, depth=3))
    return {name: _position(generator) for name, generator in generators.items()}


def _generators_in(owner: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(owner, np.random.Generator | np.random.RandomState | torch.Generator) or type(owner) is random.Random:
        yield f"the generator {name}", owner
    elif depth and isinstance(owner, list | tuple):
        for place, part in enumerate(owner[:8]):
            yield from _generators_in(part, f"{name}[{place}]", depth - 1)
    elif depth and type(getattr(owner, "__dict__", None)) is dict and not isinstance(owner, type(random)):
        for key, part in list(vars(owner).items()):
            yield from _generators_in(part, f"{name}.{key}", depth - 1)


def _position(generator: Any) -> Position:
    text: Callable[[Any], int] = lambda value: zlib.crc32(repr(value).encode())  # noqa: E731
    if isinstance(generator, random.Random):
        words = generator.getstate()[1]
        return hash(words), hash(words[:-1])
    if isinstance(generator, torch.Generator):
        return digest(generator.get_state()), generator.initial_seed()
    state = (
        generator.get_state(legacy=False)
        if isinstance(generator, np.random.RandomState)
        else generator.bit_generator.state
    )
    inner = {key: value.tobytes() if isinstance(value, np.ndarray) else value for key, value in state["state"].items()}
    return text((inner, state.get("has_uint32"))), text(inner.get("key", inner.get("inc")))
