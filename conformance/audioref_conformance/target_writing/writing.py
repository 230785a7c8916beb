"""Chooses the parts of a rehearsal, and writes their target."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from audioref_conformance.kinds.run.naming import count
from audioref_conformance.rehearsal import events as e, parts
from audioref_conformance.rehearsal.recording import Launch
from audioref_conformance.rehearsal.values import Made, setting
from audioref_conformance.report import files
from audioref_conformance.target_writing.evidence import Evidence
from audioref_conformance.target_writing.jobs import fitted
from audioref_conformance.target_writing.source import Adapter, target

_USUAL_FFT = 1024


def write_targets(launch: Launch, file: Path) -> list[str]:
    """Gives sentences that say what was written."""
    # Not through `all_of`, since a part that the recorder failed on leaves the others good.
    events = sorted((event for each in launch.processes.values() for event in each.events), key=lambda each: each.time)
    found = _chosen([event.part for event in events if isinstance(event, e.PartSeen)])
    origins = [event.origin for event in events if isinstance(event, e.OriginSeen)]
    failures = [each.cause for each in events if isinstance(each, e.RecorderFailed) and "PartSeen" in each.spoiled]
    doubts = [f"Parts may be missing, by a bug in audioref: its recorder raised {cause}." for cause in failures[:1]]
    if not (found and origins):
        why = "used no part that `audioref check` knows" if origins else "took no optimiser step"
        return [f"{file} wasn't written, since the run {why}.", *doubts]
    origin = _without_usual_paths(origins[0])
    heard: dict[int, list[e.Heard]] = {}
    for each in (each for rank in launch.ranks for each in rank.passes):
        heard.setdefault(each.loader.number, []).extend(h for loads in each.loads for x in loads for h in x.heard)
    adapters = fitted(Evidence(origin, len(launch.ranks), heard), list(zip(found, _blanks(found), strict=True)))
    files.write_output(file, files.TARGET, target(origin, adapters, None if files.is_stream(file) else file.resolve()))
    live = [adapter for adapter in adapters if not adapter.unfit]
    return [
        f"{file} has {count(len(live), 'adapter')} and {count(len(adapters) - len(live), 'stub')}.",
        *(f"{adapter.name} checks {adapter.where} as a {adapter.kind}." for adapter in live),
        *(f"{adapter.where} has a stub: {adapter.unfit}." for adapter in adapters if adapter.unfit),
        *doubts,
    ]


def _chosen(seen: list[parts.Part]) -> list[parts.Part]:
    """One for each class or function. A front end may come twice: for features, and in a loss."""

    def oddness(part: parts.Part) -> float:
        if isinstance(part, parts.MelFrontEnd) and isinstance(part.recipe, Made):
            return abs((setting(part.recipe, "n_fft") or 0) - _USUAL_FFT)
        return -getattr(part, "loop_moves_it", 0)

    def key(part: parts.Part) -> tuple[str, str, bool]:
        return _kind(part), part.name, getattr(part, "in_loss", False)

    in_losses = [part.recipe for part in seen if getattr(part, "in_loss", False)]
    seen = [part for part in seen if getattr(part, "in_loss", True) or part.recipe not in in_losses]
    return [min((part for part in seen if key(part) == each), key=oddness) for each in dict.fromkeys(map(key, seen))]


def _kind(part: parts.Part) -> str:
    if isinstance(part, parts.Quantizer):
        return "residual_quantizer" if part.is_stack else "quantizer"
    if isinstance(part, parts.Sampler):
        return "batch_sampler" if part.gives_batches else "sampler"
    return {parts.MelFrontEnd: "log_mel", parts.Padded: "padded_module", parts.Dataset: "dataset"}[type(part)]


def _blanks(found: Iterable[parts.Part]) -> list[Adapter]:
    blanks: dict[str, Adapter] = {}
    for part in found:
        words = re.split(r"\W|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", part.name)
        name = "_".join(["my", *words, *["in_loss"] * getattr(part, "in_loss", False)]).lower()
        while name in blanks:
            name += "_"
        blanks[name] = Adapter(_kind(part), name, part.where)
    return list(blanks.values())


def _without_usual_paths(origin: parts.Origin) -> parts.Origin:
    """Less what any process of this Python imports from."""
    folder = origin.folder or os.getcwd()
    asked = {folder, origin.paths[0], *map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep))}
    paths = [path for path in origin.paths if os.path.exists(path) and (path in asked or path not in sys.path)]
    return replace(origin, folder=folder, paths=list(dict.fromkeys(paths)))
