"""Data parallelism: each stage alone, and a whole forward and backward step.

Every body runs on GPUs and on CPU replicas. CPU replicas share the same cores, so their rows show what the copies and
threads cost and never a speed-up. torch's primitives refuse the CPU, so they appear only in CUDA rows.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytest
import torch
from torch import Tensor, nn

from audioref import parallel
from audioref_benchmarks.measure import Measure, Row, Settings
from audioref_benchmarks.suite.parallel_workloads import build_batch, build_model, time_distributed_steps, train_step
from audioref_benchmarks.suite.shared import on_cuda
from audioref_conformance import Subject
from audioref_conformance.report.pages.verdicts import counted

pytestmark = pytest.mark.kind("data_parallel")

MILLION = 1_000_000
SAMPLES_PER_ROW = 16_384
# A GPU needs a larger batch than a CPU before its time shows anything but launches.
CUDA_BATCH_FACTOR = 16
STEP = "forward and backward step"


@dataclass(frozen=True)
class Case:
    """``varies`` names the field that this case's series grows in."""

    varies: str
    replicas: int = 2
    parameters: int = 10 * MILLION
    rows: int = 32

    def __str__(self) -> str:
        return f"{self.varies}-{self.replicas}x{self.parameters // MILLION}M-{self.rows}"


BY_REPLICAS = [Case("replicas", replicas, rows=64) for replicas in (1, 2, 4, 8)]
BY_PARAMETERS = [Case("parameters", parameters=millions * MILLION) for millions in (1, 10, 100)]
BY_ROWS = [Case("rows", parameters=MILLION, rows=rows) for rows in (8, 128, 512)]


def contenders(*everywhere: str, cuda_only: Iterable[str] = ()) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("contender", [*everywhere, *(pytest.param(n, marks=on_cuda) for n in cuda_only)])


def cases(*values: Case) -> pytest.MarkDecorator:
    """The largest model is too slow for a CPU."""
    marked = [pytest.param(case, marks=[on_cuda] if case.parameters > 10 * MILLION else []) for case in values]
    return pytest.mark.parametrize("case", marked, ids=str)


class Bench:
    """One case on this machine's devices. ``case`` is what is labelled, and ``work`` is tiny in an untimed run."""

    def __init__(self, measure: Measure, hardware: str, case: Case) -> None:
        self.measure, self.hardware = measure, hardware
        self.case = replace(case, rows=case.rows * CUDA_BATCH_FACTOR) if hardware == "cuda" else case
        self.work = self.case if measure.timed else replace(case, parameters=1024, rows=8)
        self.devices = [torch.device("cpu")] * case.replicas
        if hardware == "cuda":
            gpus = torch.cuda.device_count()
            if 1 < gpus < case.replicas:
                pytest.skip(f"the cases that need {case.replicas} GPUs, since there are {gpus}")
            first = torch.cuda.current_device()
            self.devices = [torch.device("cuda", (first + number) % gpus) for number in range(case.replicas)]
        self.shares_a_gpu = hardware == "cuda" and len(set(self.devices)) < case.replicas
        # The models of all the rows wouldn't fit in memory together, so each row is timed at once.
        self.rounds = 30 if hardware == "cuda" else 5

    @functools.cached_property
    def model(self) -> Any:
        return build_model(self.work.parameters, self.devices[0])

    @functools.cached_property
    def batch(self) -> Tensor:
        return build_batch(self.work.rows, self.work.parameters, self.devices[0])

    def time(self, work: Callable[[], Any], stage: str, contender: str, *facts: str, role: str = "") -> Any:
        gpus = self.devices[:1] if contender == "plain module" else self.devices
        return self.measure(work, rounds=self.rounds, gpus=gpus, **self.labels(stage, contender, *facts, role=role))

    def labels(self, stage: str, contender: str, *facts: str, role: str = "") -> dict[str, Any]:
        case = self.case
        noun = "CPU replica" if self.hardware == "cpu" else "replica" if self.shares_a_gpu else "GPU"
        where = counted(case.replicas, noun) + (" on one GPU" if self.shares_a_gpu else "")
        words = {"parameters": f"{case.parameters // MILLION}M parameters", "rows": f"{case.rows} rows"}
        # The CPU's one module does the replicas' work on the same cores with no copies. One GPU is there to be beaten.
        plain = "limit" if self.hardware == "cpu" else "peer"
        roles = {"audioref": "reference", "device copy": "limit", "plain module": plain}
        return {
            "group": f"data parallel: {stage}",
            "case": ", ".join([where, *(words[fact] for fact in facts)]),
            "contender": contender,
            "role": role or roles.get(contender, "peer"),
            "device": "cuda" if self.hardware == "cuda" else "cpu replicas",
            "size": getattr(case, case.varies),
            "size_label": case.varies,
        }


def device_copy(sources: Sequence[Tensor], devices: list[torch.device]) -> Callable[[], list[Tensor]]:
    """The same bytes into memory that is already there."""
    copies = [torch.empty_like(source, device=device) for source, device in zip(sources, devices, strict=True)]
    return lambda: [copy.copy_(source, non_blocking=True) for copy, source in zip(copies, sources, strict=True)]


def waveforms(rows: int) -> Tensor:
    return torch.arange(rows, dtype=torch.float32)[:, None].repeat(1, SAMPLES_PER_ROW)


@contenders("audioref", "device copy", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS[1:], *(replace(case, replicas=4) for case in BY_PARAMETERS[::2]))
def test_replicate(measure: Measure, device: str, case: Case, contender: str) -> None:
    bench = Bench(measure, device, case)
    model, others = bench.model, bench.devices[1:]
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    if contender == "device copy":
        last = bench.time(device_copy([flat] * len(others), others), "replicate", contender, "parameters")[-1]
        assert torch.equal(last.cpu(), flat.cpu())
    else:
        stages: Any = parallel if contender == "audioref" else nn.parallel
        last = bench.time(lambda: stages.replicate(model, bench.devices), "replicate", contender, "parameters")[-1]
        assert torch.equal(last[-1][0].weight.cpu(), model[-1][0].weight.cpu())
    bench.measure.rate("GB/s", flat.nbytes * len(others) / 1e9)


@contenders("audioref", "device copy", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS, *BY_ROWS)
def test_scatter(measure: Measure, device: str, case: Case, contender: str) -> None:
    bench = Bench(measure, device, case)
    # From the host, and pinned for a GPU, as a loader gives it.
    batch = waveforms(bench.work.rows)
    batch = batch.pin_memory() if bench.hardware == "cuda" else batch
    if contender == "device copy":
        work = device_copy(batch.chunk(len(bench.devices)), bench.devices)
    else:
        work = functools.partial((parallel if contender == "audioref" else nn.parallel).scatter, batch, bench.devices)
    chunks = bench.time(work, "scatter", contender, "rows")
    assert [chunk.device for chunk in chunks] == bench.devices
    assert torch.equal(torch.cat([chunk.cpu() for chunk in chunks]), batch)
    bench.measure.rate("GB/s", batch.nbytes / 1e9)


@contenders("audioref", "device copy", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS[1:], *BY_ROWS)
def test_gather(measure: Measure, device: str, case: Case, contender: str) -> None:
    bench = Bench(measure, device, case)
    batch, first = waveforms(bench.work.rows), bench.devices[0]
    chunks = parallel.scatter(batch, bench.devices)
    if contender == "device copy":
        joined = torch.cat(bench.time(device_copy(chunks, [first] * len(chunks)), "gather", contender, "rows"))
    else:
        stages: Any = parallel if contender == "audioref" else nn.parallel
        joined = bench.time(lambda: stages.gather(chunks, first), "gather", contender, "rows")
    assert torch.equal(joined.cpu(), batch)
    bench.measure.rate("GB/s", batch.nbytes / 1e9)


@contenders("audioref", "plain module", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS)
def test_parallel_apply(measure: Measure, device: str, case: Case, contender: str) -> None:
    bench = Bench(measure, device, case)
    model, batch = bench.model, bench.batch
    replicas, chunks = parallel.replicate(model, bench.devices), parallel.scatter((batch,), bench.devices)
    work = {
        "audioref": lambda: parallel.parallel_apply(replicas, chunks, devices=bench.devices),
        "torch.nn.parallel": lambda: nn.parallel.parallel_apply(replicas, chunks, devices=bench.devices),
        "plain module": lambda: [model(batch)],
    }
    outputs = bench.time(work[contender], "parallel_apply", contender, "parameters", "rows")
    assert_near(parallel.gather(outputs, "cpu"), model(batch))


def assert_near(actual: Tensor, expected: Tensor) -> None:
    # Another chunk size picks another matmul kernel, and a ReLU near 0 may then flip. A lost chunk costs about 1/8.
    assert (actual.cpu() - expected.cpu()).norm() <= 1e-2 * expected.cpu().norm()


def finish_step(bench: Bench, gradient: Tensor) -> None:
    assert_near(gradient.clone(), train_step(bench.model, bench.model, bench.batch))
    bench.measure.rate("steps per second", 1)
    bench.measure.row.extra["devices"] = len(set(bench.devices))


def time_step(bench: Bench, forward: Callable[[Tensor], Tensor], contender: str, role: str = "") -> None:
    step = functools.partial(train_step, bench.model, forward, bench.batch)
    finish_step(bench, bench.time(step, STEP, contender, "parameters", "rows", role=role))


STEP_CASES = (*BY_REPLICAS, *BY_PARAMETERS, *BY_ROWS)


@pytest.mark.beside_subjects
@contenders("plain module", "audioref", cuda_only=["nn.DataParallel"])
@cases(*STEP_CASES)
def test_step(measure: Measure, device: str, case: Case, contender: str) -> None:
    bench = Bench(measure, device, case)
    forward = bench.model
    if contender == "audioref":
        forward = functools.partial(parallel.data_parallel, bench.model, devices=bench.devices)
    elif contender == "nn.DataParallel":
        forward = nn.DataParallel(bench.model, bench.devices)
    time_step(bench, forward, contender)


@cases(*STEP_CASES)
def test_distributed_step(measure: Measure, device: str, case: Case) -> None:
    if not measure.timed and case != BY_REPLICAS[1]:
        pytest.skip("untimed, all but one case of DistributedDataParallel, since each starts its own processes")
    bench = Bench(measure, device, case)
    if bench.shares_a_gpu:
        pytest.skip("DistributedDataParallel, where NCCL lacks a GPU for each rank")
    durations, gradient = time_distributed_steps(bench.devices, bench.work.parameters, bench.work.rows, bench.rounds)
    measure.record(durations, **bench.labels(STEP, "DistributedDataParallel", "parameters", "rows"))
    finish_step(bench, gradient)


@cases(*BY_REPLICAS)
def test_step_of_subject(measure: Measure, device: str, case: Case, subject: Subject) -> None:
    if device == "cpu" and subject.traits["needs_gpu"]:
        pytest.skip("it needs GPUs; use --device cuda")
    bench = Bench(measure, device, case)
    time_step(bench, subject(bench.model, bench.devices), subject.name, "subject")


def conclude(rows: list[Row], settings: Settings) -> None:
    steps = [row for row in rows if row.group.endswith(STEP)]
    plain = {(row.device, row.case): row.median for row in steps if row.contender == "plain module"}
    for row in steps:
        if row.contender != "plain module" and (row.device, row.case) in plain:
            # CPU replicas share one device, so there a perfect split takes as long as the plain module.
            speed_up = plain[row.device, row.case] / row.median
            row.figures["scaling efficiency (%)"] = 100 * speed_up / row.extra["devices"]
