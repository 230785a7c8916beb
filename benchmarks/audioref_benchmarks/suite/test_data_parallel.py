"""Data parallelism: each stage alone, and a whole forward and backward step.

Every body runs on GPUs and on CPU replicas. CPU replicas share the same cores, so their rows show what the copies and
threads cost and never a speed-up. torch's primitives refuse the CPU, so they appear only in CUDA rows.
"""

import functools
from dataclasses import dataclass, replace

import pytest
import torch
from torch import nn

from audioref import parallel
from audioref_benchmarks.suite.parallel_workloads import build_batch, build_model, distributed_step, train_step

# The models of all the rows wouldn't fit in memory together.
pytestmark = pytest.mark.timed_at_once

MILLION = 1_000_000
SAMPLES_PER_ROW = 16_384
# A GPU needs a larger batch than a CPU before its time shows anything but launches.
CUDA_BATCH_FACTOR = 16
STEPS = "steps per second"


@dataclass(frozen=True)
class Case:
    """``varies`` names the field that this case's series grows in."""

    varies: str
    replicas: int = 2
    parameters: int = 10 * MILLION
    rows: int = 32

    def __str__(self):
        return f"{self.varies}-{self.replicas}x{self.parameters // MILLION}M-{self.rows}"


BY_REPLICAS = [Case("replicas", replicas, rows=64) for replicas in (1, 2, 4, 8)]
BY_PARAMETERS = [Case("parameters", parameters=millions * MILLION) for millions in (1, 10, 100)]
BY_ROWS = [Case("rows", parameters=MILLION, rows=rows) for rows in (8, 128, 512)]


def contenders(*everywhere, cuda_only=()):
    on_cuda = [pytest.param("cuda", name, marks=pytest.mark.cuda) for name in (*everywhere, *cuda_only)]
    return pytest.mark.parametrize(("hardware", "contender"), [*(("cpu", name) for name in everywhere), *on_cuda])


def cases(*values):
    return pytest.mark.parametrize("case", values, ids=str)


class Bench:
    """One case on this machine's devices. ``case`` is what is labelled, and ``work`` is tiny in an untimed run."""

    def __init__(self, measure, hardware, case):
        self.measure, self.hardware = measure, hardware
        self.case = replace(case, rows=case.rows * CUDA_BATCH_FACTOR) if hardware == "cuda" else case
        self.work = self.case if measure.timed else replace(case, parameters=1024, rows=8)
        self.devices = [torch.device("cpu")] * case.replicas
        if hardware == "cuda":
            gpus = torch.cuda.device_count()
            if 1 < gpus < case.replicas:
                pytest.skip(f"needs {case.replicas} GPUs, and this machine has {gpus}")
            self.devices = [torch.device("cuda", number % gpus) for number in range(case.replicas)]
        self.shares_a_gpu = hardware == "cuda" and len(set(self.devices)) < case.replicas

    def model(self):
        return build_model(self.work.parameters, self.devices[0])

    def batch(self):
        return build_batch(self.work.rows, self.work.parameters, self.devices[0])

    def time(self, work, stage, contender, *facts, role=None):
        case = self.case
        noun = "CPU replica" if self.hardware == "cpu" else "replica" if self.shares_a_gpu else "GPU"
        where = f"{case.replicas} {noun}{'s' * (case.replicas > 1)}{' on one GPU' * self.shares_a_gpu}"
        words = {"parameters": f"{case.parameters // MILLION}M parameters", "rows": f"{case.rows} rows"}
        # The CPU's one module does the replicas' work on the same cores with no copies. One GPU is there to be beaten.
        plain = "limit" if self.hardware == "cpu" else "peer"
        roles = {"audioref": "reference", "device copy": "limit", "plain module": plain}
        return self.measure(
            work,
            group=f"data parallel: {stage}",
            case=", ".join([where, *(words[fact] for fact in facts)]),
            contender=contender,
            role=role or roles.get(contender, "peer"),
            device="cuda" if self.hardware == "cuda" else "cpu replicas",
            size=getattr(case, case.varies),
            size_label=case.varies,
            rounds=None if self.hardware == "cuda" else 3 if case.parameters > 10 * MILLION else 5,
        )


@pytest.fixture
def bench(measure, hardware, case):
    return Bench(measure, hardware, case)


def device_copy(sources, devices):
    """The same bytes into memory that is already there."""
    copies = [torch.empty_like(source, device=device) for source, device in zip(sources, devices, strict=True)]
    return lambda: [copy.copy_(source, non_blocking=True) for copy, source in zip(copies, sources, strict=True)]


def waveforms(rows):
    return torch.arange(rows, dtype=torch.float32)[:, None].repeat(1, SAMPLES_PER_ROW)


@contenders("audioref", "device copy", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS[1:], *(replace(case, replicas=4) for case in BY_PARAMETERS[::2]))
def test_replicate(bench, contender):
    model, others = bench.model(), bench.devices[1:]
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    if contender == "device copy":
        last = bench.time(device_copy([flat] * len(others), others), "replicate", contender, "parameters")[-1]
        assert torch.equal(last.cpu(), flat.cpu())
    else:
        stages = parallel if contender == "audioref" else nn.parallel
        last = bench.time(lambda: stages.replicate(model, bench.devices), "replicate", contender, "parameters")[-1]
        assert torch.equal(last[-1][0].weight.cpu(), model[-1][0].weight.cpu())
    bench.measure.rate("GB/s", flat.nbytes * len(others) / 1e9)


@contenders("audioref", "device copy", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS, *BY_ROWS)
def test_scatter(bench, contender):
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
def test_gather(bench, contender):
    batch, first = waveforms(bench.work.rows), bench.devices[0]
    chunks = parallel.scatter(batch, bench.devices)
    if contender == "device copy":
        joined = torch.cat(bench.time(device_copy(chunks, [first] * len(chunks)), "gather", contender, "rows"))
    else:
        stages = parallel if contender == "audioref" else nn.parallel
        joined = bench.time(lambda: stages.gather(chunks, first), "gather", contender, "rows")
    assert torch.equal(joined.cpu(), batch)
    bench.measure.rate("GB/s", batch.nbytes / 1e9)


@contenders("audioref", "plain module", cuda_only=["torch.nn.parallel"])
@cases(*BY_REPLICAS)
def test_parallel_apply(bench, contender):
    model, batch = bench.model(), bench.batch()
    replicas, chunks = parallel.replicate(model, bench.devices), parallel.scatter((batch,), bench.devices)
    work = {
        "audioref": lambda: parallel.parallel_apply(replicas, chunks, devices=bench.devices),
        "torch.nn.parallel": lambda: nn.parallel.parallel_apply(replicas, chunks, devices=bench.devices),
        "plain module": lambda: [model(batch)],
    }
    outputs = bench.time(work[contender], "parallel_apply", contender, "parameters", "rows")
    assert_near(parallel.gather(outputs, "cpu"), model(batch))


def assert_near(actual, expected):
    # Another chunk size picks another matmul kernel, and a ReLU near 0 may then flip. A lost chunk costs about 1/8.
    assert (actual.cpu() - expected.cpu()).norm() <= 1e-2 * expected.cpu().norm()


@pytest.fixture(scope="module")
def plain_rates():
    """Steps per second of the plain module on one device, by case. Its row runs first."""
    return {}


def time_step(bench, plain_rates, step, contender, role=None):
    gradient = bench.time(step, "forward and backward step", contender, "parameters", "rows", role=role).clone()
    assert_near(gradient, train_step(bench.model(), bench.model(), bench.batch()))
    bench.measure.rate(STEPS, 1)
    if rate := bench.measure.figures.get(STEPS):
        if contender == "plain module":
            plain_rates[bench.hardware, bench.case] = rate
        elif plain := plain_rates.get((bench.hardware, bench.case)):
            # CPU replicas share one device, so there a perfect split takes as long as the plain module.
            bench.measure.figures["scaling efficiency (%)"] = 100 * rate / plain / len(set(bench.devices))


@contenders("plain module", "audioref", "DistributedDataParallel", cuda_only=["nn.DataParallel"])
@cases(*BY_REPLICAS, *BY_PARAMETERS, *BY_ROWS)
def test_step(bench, contender, plain_rates, tmp_path):
    if contender == "DistributedDataParallel":
        if bench.shares_a_gpu:
            pytest.skip("NCCL needs a GPU for each rank")
        with distributed_step(bench.devices, bench.work.parameters, bench.work.rows, tmp_path) as step:
            time_step(bench, plain_rates, step, contender)
        return
    model = forward = bench.model()
    if contender == "audioref":
        forward = functools.partial(parallel.data_parallel, model, devices=bench.devices)
    elif contender == "nn.DataParallel":
        forward = nn.DataParallel(model, bench.devices)
    time_step(bench, plain_rates, functools.partial(train_step, model, forward, bench.batch()), contender)


@pytest.mark.subjects("data_parallel")
@pytest.mark.parametrize("hardware", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@cases(*BY_REPLICAS)
def test_step_of_subject(bench, subject, plain_rates):
    if bench.hardware == "cpu" and subject.traits["needs_gpu"]:
        pytest.skip("the subject needs real GPUs")
    step = functools.partial(train_step, bench.model(), subject(bench.model(), bench.devices), bench.batch())
    time_step(bench, plain_rates, step, subject.name, "subject")
