"""Records what a release promises, for the compatibility tests: python tools/record_release.py FOLDER

Run it with that release installed. It writes the public surface, and a file of every format with what follows from it.
"""

import contextlib
import inspect
import io
import itertools
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import audioref
import audioref_conformance as ac
from audioref_conformance.cli import main
from audioref_conformance.kinds import KIND_NAMES

_COMMANDS = ("check", "diff", "list", "explain", "init", "report")
_KNOWN = 'schema = 1\n\n[[known]]\nsubject = "Pads*"\nid = "sampler.in_range"\nreason = "Accepted."\n'
_LENGTHS = [10 + item % 7 for item in range(40)]


def surface() -> dict[str, Any]:
    modules = (audioref, audioref.compat, audioref.parallel, ac)
    exports = {
        f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__ if name not in KIND_NAMES
    }
    for name, value in list(exports.items()):
        # Inherited from torch or the standard library, a method is theirs to keep.
        for member, method in inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else ():
            if not member.startswith("_") and method.__module__.startswith("audioref"):
                exports[f"{name}.{member}"] = method
    return {
        "signatures": {name: _parameters(value) for name, value in exports.items()},
        "flags": {command: _flags(command) for command in _COMMANDS},
        "kinds": {name: _kind(getattr(ac, name)) for name in KIND_NAMES},
    }


def _parameters(value: Any) -> list[str]:
    """Each as ``name=default``, with a star before those that can only be given by keyword."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return []
    named = (p for p in inspect.signature(value).parameters.values() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    return [f"{'*' if p.kind == p.KEYWORD_ONLY else ''}{p.replace(annotation=p.empty)}" for p in named]


def _flags(command: str) -> list[str]:
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return sorted(set(re.findall(r"(?<= )--?[a-z][a-z-]*", printed.getvalue())))


def _kind(kind: Any) -> dict[str, Any]:
    traits = {name: [repr(each.default), *map(repr, each.choices)] for name, each in kind.traits.items()}
    return {"arguments": list(kind.arguments), "traits": traits, "requirements": list(kind.requirements)}


def _take(count: int) -> Callable[[Any], Any]:
    return lambda iterable: list(itertools.islice(iterable, count))


def _train(quantizer: torch.nn.Module) -> list[Any]:
    generator = torch.Generator().manual_seed(0)
    # The data moves, so that codes fall out of use and are revived.
    batches = [torch.randn(2, 4, 20, generator=generator) + 3 * step for step in range(5)]
    return [[part.detach() for part in quantizer(batch)[:2]] for batch in batches]


def _log(accumulator: Any) -> dict[str, Any]:
    for value in (1.0, 4.0):
        accumulator.add_loss("mel", value)
        accumulator.add_loss("codes_histogram", torch.full((2,), value))
        accumulator.increment_metric("skipped")
    return accumulator.as_dict()


# For each format, how to build its owner and how to use it for a while.
STATEFUL: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "VQ": (lambda: audioref.VQ(4, 8, init_mode="first", max_age=2), _train),
    "VectorQuantizer": (lambda: audioref.VectorQuantizer(4, 8, max_age=2), _train),
    "ResidualVQ": (lambda: audioref.ResidualVQ(4, 8, 3, dropout=0.5, max_age=2), _train),
    "ShardedSampler": (lambda: audioref.ShardedSampler(range(40), 2, 1, seed=3), _take(7)),
    "EndlessDistributedSampler": (lambda: audioref.EndlessDistributedSampler(range(9), 2, 1, seed=3), _take(7)),
    "BucketBatchSampler": (lambda: audioref.BucketBatchSampler(_LENGTHS, 32, 2, 1, seed=3), _take(3)),
    "build_dataloader": (lambda: audioref.build_dataloader(range(40), 1, 2, 2, collate_fn=list), _take(3)),
    "LossAccumulator": (lambda: audioref.LossAccumulator(3), _log),
    "InfStorageLossAccumulator": (audioref.InfStorageLossAccumulator, _log),
}


def store_items() -> list[dict[str, Any]]:
    return [{"item_name": f"item{n}", "mel": np.arange(4 * n, dtype=np.float32).reshape(n, 4)} for n in (3, 1, 2)]


def record(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "surface.json").write_text(json.dumps(surface(), indent=1) + "\n", encoding="utf-8")
    for name, (build, use) in STATEFUL.items():
        owner, resumed = build(), build()
        use(owner)
        resumed.load_state_dict(owner.state_dict())
        torch.save({"state": owner.state_dict(), "then": use(resumed)}, folder / f"{name}.pt")
    with audioref.IndexedDatasetBuilder(folder / "store") as builder:
        for item in store_items():
            builder.add_item(item)
    (folder / "known.toml").write_text(_KNOWN, encoding="utf-8")
    chosen = ["--subject", "PadsPastTheEnd", "--only", "sampler.in_range", "--only", "sampler.e*"]
    main(["check", "faults:sampler", *chosen, "--known", f"{folder}/known.toml", "--json", f"{folder}/results.json"])


if __name__ == "__main__":
    record(Path(sys.argv[1]))
