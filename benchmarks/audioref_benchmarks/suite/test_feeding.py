"""A dataset or a pipeline with each number of workers, and how many a training step needs."""

import gc
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from audioref_benchmarks.feeding.contents import contents
from audioref_benchmarks.feeding.files import files_for
from audioref_benchmarks.feeding.loaders import Loader, dataset_loader, pad_and_stack, pipeline_loader
from audioref_benchmarks.feeding.profile import describe_profile, profile
from audioref_benchmarks.feeding.reading import read, worker_memory
from audioref_benchmarks.jobs import use_threads
from audioref_benchmarks.measure import Measure, Row, Settings
from audioref_conformance import Subject
from audioref_conformance.engine.feeding import Costs, Split, advise, split_work
from audioref_conformance.kinds.data.dataset import driver as datasets
from audioref_conformance.report.pages.verdicts import counted

pytestmark = pytest.mark.reference_by_default

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = [workers for workers in (0, 1, 2, 4, 8) if workers <= CORES]
BATCHES_PER_WORKER = 16
SECONDS_PER_ROW, SECONDS_PER_LOOK = 3.0, 1.0


@pytest.mark.kind("dataset")
@pytest.mark.parametrize("workers", WORKERS, ids="{} workers".format)
def test_dataset(measure: Measure, workers: int, subject: Subject) -> None:
    def build(paths: list[str], batch_size: int) -> tuple[Loader, Loader]:
        dataset = datasets.build(measure.trial, paths)
        return dataset_loader(dataset, batch_size, workers, pad_and_stack), dataset_loader(dataset, batch_size, 0, list)

    time_feeding(measure, workers, subject, build)


@pytest.mark.kind("pipeline")
@pytest.mark.parametrize("workers", WORKERS, ids="{} workers".format)
def test_pipeline(measure: Measure, workers: int, subject: Subject) -> None:
    def build(paths: list[str], batch_size: int) -> tuple[Loader, Loader]:
        loader = pipeline_loader(measure.trial, paths, batch_size, workers)
        return loader, loader

    time_feeding(measure, workers, subject, build)


def time_feeding(
    measure: Measure, workers: int, subject: Subject, build: Callable[[list[str], int], tuple[Loader, Loader]]
) -> None:
    """``build(paths, batch_size)`` gives the loader to time, and the one whose batches to look into."""
    use_threads(1)  # As in a worker. And torch's thread pool doesn't survive a fork.
    gc.collect()  # Ends the workers that the row before has kept.
    batch_size = subject.traits.get("batch_size") or measure.settings.batch_size
    fewest = batch_size * (BATCHES_PER_WORKER if measure.timed else 2) * WORKERS[-1]
    files = files_for(measure.trial.subject, measure.settings.audio, fewest)
    loader, inspected = build(list(files.paths), batch_size)
    if loader.workers != workers and (workers != 1 or not loader.workers):
        pytest.skip(f"its loader has {counted(loader.workers, 'worker')} whatever it is asked for; pass num_workers on")

    reading = read(loader, SECONDS_PER_ROW if measure.timed else 0, measure.alive)
    measure.record(
        reading.rounds(),
        group=f"{subject.kind.name} {subject.name}: a batch of {batch_size}, on {files.origin}",
        case=counted(loader.workers, "worker"),
        contender=subject.name,
        role="reference" if subject.name == "audioref" else "subject",
        size=loader.workers,
        size_label="workers",
    )
    measure.rate("batches/s", 1)
    measure.figures["first batch (ms)"] = 1000 * reading.starts[0]
    measure.figures["epoch stall (ms)"] = 1000 * reading.stall
    notes = [f"Note: {files.remark}."] if files.remark else []
    measure.row.extra.update(workers=loader.workers, seconds_per_batch=reading.costs._asdict(), notes=notes)
    if loader.workers:
        measure.figures["memory per worker (MiB)"] = worker_memory(loader, measure.alive)
    else:
        look_inside(measure, loader, inspected)


def look_inside(measure: Measure, loader: Loader, inspected: Loader) -> None:
    def for_a_while(batches: Iterator[Any]) -> Iterator[Any]:
        deadline = time.perf_counter() + (SECONDS_PER_LOOK if measure.timed else 0)
        for batch in batches:
            yield batch
            measure.alive()
            if time.perf_counter() > deadline:
                return

    extra = measure.row.extra
    if found := contents(for_a_while(inspected.epoch(0)), measure.trial.traits, collated=inspected is loader):
        extra.update(audio_seconds_per_batch=found.seconds, padding=found.padding)
    else:
        extra["notes"].append("Note: no audio was found in it; declare `audio`, or `features` and `hop_length`.")
    batches = loader.epoch(0)
    extra["profile"] = profile(lambda: sum(1 for _ in for_a_while(batches)))
    extra["notes"] += ["Where the time goes, without workers:", *describe_profile(extra["profile"])]


def conclude(rows: list[Row], settings: Settings) -> None:
    for group in dict.fromkeys(row.group for row in rows):
        by_workers = {row.extra["workers"]: row for row in rows if row.group == group}
        share_contents(by_workers)
        if settings.step_ms:
            add_verdict(by_workers, settings.step_ms / 1000)


def share_contents(by_workers: dict[int, Row]) -> None:
    """Batches hold the same with any number of workers, so only the row without has looked."""
    found = by_workers[0].extra if 0 in by_workers else {}
    if "padding" not in found:
        return
    for row in by_workers.values():
        row.rates["audio seconds/s"] = found["audio_seconds_per_batch"]
        row.figures["padding (%)"] = 100 * found["padding"]


def add_verdict(by_workers: dict[int, Row], step: float) -> None:
    costs = {workers: Costs(**row.extra["seconds_per_batch"]) for workers, row in by_workers.items()}
    fewest = min(costs.keys() - {0}, default=0)
    if not fewest:
        return
    if 0 in costs:
        split = split_work(costs[0], costs[fewest])
    else:  # Only the clock on the wall is left to show what the workers wait for.
        split = Split(costs[fewest].main_cpu + costs[fewest].main_blocked, fewest * by_workers[fewest].median, 0)
    needed, words = advise(split, step, CORES, {workers: row.median for workers, row in by_workers.items()})
    origin = by_workers[fewest].group.partition(", on ")[2]
    verdict = f"On {origin}, {by_workers[fewest].contender} {words}."
    for row in by_workers.values():
        row.extra.update(workers_needed=needed, step_ms=1000 * step, verdict=verdict)
    by_workers[max(by_workers)].extra["notes"].append(verdict)
