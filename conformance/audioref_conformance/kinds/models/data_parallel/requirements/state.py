"""What replicas inherit from the caller, and what they leave behind."""

import contextlib
import gc
import re
import time
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.driver import joined_output
from audioref_conformance.kinds.models.data_parallel.inputs import TOLERANCE, Probe, numbered_rows, row_numbers
from audioref_conformance.kinds.models.data_parallel.tiers import Devices, in_tiers
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import Violation, brief, expect, expect_close


@in_tiers(KIND.must)
def buffers(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Every replica starts from the module's buffers, and the module keeps replica 0's update, or their average.

    Otherwise batch norm's running statistics stay at their initial values or move several times a step, and the
    model is wrong only in evaluation.
    """
    started_at, means = [], {}

    def keep_statistics(replica: Probe, x: Tensor) -> Tensor:
        started_at.append(replica.calls.item())
        replica.calls.add_(1)
        if len(x):
            replica.seen_mean.copy_(x[:, 1].mean())
            means[row_numbers(x)[0]] = x[:, 1].mean().item()
        return replica.transform(x)

    module = Probe(keep_statistics).to(devices[0])
    wrapper = trial.call(module, devices)
    for call in (1, 2):
        started_at.clear()
        wrapper(numbered_rows(rows, devices[0]))
        expect(
            all(abs(start - (call - 1)) < 1e-6 for start in started_at),
            f"in call {call} the replicas found a counter buffer at {sorted(started_at)}, expected {call - 1}",
        )
        # An average's weights may be float32.
        expect_close(module.calls[0], call, f"after call {call}, a buffer that counts calls", 1e-6)
        expect(0 in means, "no replica's chunk began with the first row")
        if trial.traits.buffers == "first":
            expect_close(module.seen_mean[0], means[0], "a buffer that holds the first chunk's mean", TOLERANCE)
        else:
            kept, low, high = module.seen_mean.item(), min(means.values()), max(means.values())
            expect(low - 1e-6 <= kept <= high + 1e-6, f"a buffer is {kept:.7g}, its replicas' {low:.7g} to {high:.7g}")


def _contexts(device: torch.device) -> dict[str, Callable[[], Any]]:
    # bfloat16 is the default on the CPU and float16 on CUDA. The other one shows a thread that falls back to it.
    has_bfloat16 = device.type == "cpu" or torch.cuda.is_bf16_supported()
    dtypes = [torch.float16, torch.bfloat16] if has_bfloat16 else [torch.float16]
    autocasts = {f"autocast({dtype})": lambda dtype=dtype: torch.autocast(device.type, dtype) for dtype in dtypes}
    plain = {"no context": contextlib.nullcontext, "no_grad()": torch.no_grad, "inference_mode()": torch.inference_mode}
    return {**plain, **autocasts}


@in_tiers(KIND.must, batches=[1, 5, 8])
def modes(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Replicas run in the caller's grad mode and autocast dtype, and in the module's train or eval mode.

    torch keeps the first two for each thread. Losing them builds graphs during validation, or runs a bfloat16 model in
    float32 or in float16, which overflows.
    """
    seen = []

    def observe(replica: Probe, x: Tensor) -> Tensor:
        one = torch.ones(1, 1, dtype=torch.float32, device=x.device)
        seen.append({"grad mode": torch.is_grad_enabled(), "matmul dtype": (one @ one).dtype})
        seen[-1]["training"] = replica.inner.training
        return replica.transform(x)

    module, x = Probe(observe).to(devices[0]), numbered_rows(rows, devices[0])
    wrapper = trial.call(module, devices)
    for turn, (name, context) in enumerate(_contexts(devices[0]).items()):
        module.train(turn % 2 == 0)
        seen.clear()
        with context():
            module(x)
            wrapper(x)
        for found in seen[1:]:
            for mode, wanted in seen[0].items():
                expect(found[mode] == wanted, f"under {name} a replica had {mode} {found[mode]}, expected {wanted}")


class ProbeError(ArithmeticError):
    """A type that no wrapper raises by itself."""


def _fail_on_last_row(
    trial: DataParallelTrial, devices: Devices, rows: int
) -> tuple[Exception, int, Callable[[], None]]:
    """Make the replica with the last row raise. Returns what the caller got, that replica, and a check of a retry."""
    first_rows, armed = set(), [True]

    def fail(replica: Probe, x: Tensor) -> Tensor:
        first_rows.update(row_numbers(x)[:1])
        if armed and rows - 1 in row_numbers(x):
            raise ProbeError("the probe failed")
        return replica.transform(x)

    module, x = Probe(fail).to(devices[0]), numbered_rows(rows, devices[0])
    wrapper = trial.call(module, devices)

    def check_retry() -> None:
        armed.clear()
        expect_close(wrapper(x), module.transform(x), "the output of the call after a failed one", TOLERANCE)

    try:
        returned = wrapper(x)
    except Exception as error:
        if not first_rows:
            raise  # It never got as far as a replica.
        return error, len(first_rows) - 1, check_retry
    raise Violation(f"the replica with the last row raised, and the call returned {brief(returned)}")


@in_tiers(KIND.must)
def errors(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """An exception in a replica reaches the caller with its type and its text, and the next call works.

    Loops that catch an out-of-memory error to skip a batch stop working, or a chunk goes missing without a word.
    """
    error, _, check_retry = _fail_on_last_row(trial, devices, rows)
    kept = isinstance(error, ProbeError) and "the probe failed" in str(error)
    expect(kept, f"a replica raised ProbeError('the probe failed'), and the caller got {brief(error)}")
    check_retry()


@in_tiers(KIND.should, batches=[2, 5, 8])
def names_replica(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """The message or notes of an exception from one of several replicas give that replica's number.

    A faulty GPU or a bad item can't be traced without it.
    """
    error, number, _ = _fail_on_last_row(trial, devices, rows)
    text = "\n".join([str(error), *getattr(error, "__notes__", [])])
    # Counted from 0 or from 1. Lines of a quoted traceback hold numbers of their own.
    said = re.sub(r"(?m)^\s+.*$", "", text)
    named = number == 0 or re.search(rf"(?<!\d)({number}|{number + 1})(?!\d)", said)
    expect(named, f"replica {number} raised, and the caller read only {brief(text)}")


@in_tiers(KIND.should, batches=[4])
def replica_parameters(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Inside the forward pass, a replica's `parameters()` lists its weights.

    `next(self.parameters()).device` raises StopIteration, and a penalty summed over `parameters()` is silently zero.
    """
    counts = []

    def count(replica: Probe, x: Tensor) -> Tensor:
        counts.append(len(list(replica.parameters())))
        return replica.transform(x)

    module = Probe(count).to(devices[0])
    trial.call(module, devices)(numbered_rows(rows, devices[0]))
    expected = len(list(module.parameters()))
    expect(set(counts) == {expected}, f"the replicas listed {sorted(counts)} parameters, the module {expected}")


@in_tiers(KIND.should, batches=[4])
def releases_memory(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Once the caller drops the output, nothing holds the call's outputs or the copies of the weights made for it.

    They pin a copy of the model on every GPU and the last step's graph, so the largest batch that fits shrinks.
    """
    watched: list[tuple[str, weakref.ref[Tensor]]] = []

    def watch(replica: Probe, x: Tensor) -> Tensor:
        output = replica.transform(x)
        watched.append(("a replica's output", weakref.ref(output)))
        # A leaf belongs to the module, or to a lasting replica that is refreshed on purpose.
        if not replica.gain.is_leaf:
            watched.append(("a replica's weights", weakref.ref(replica.gain)))
        return output

    wrapper = trial.call(Probe(watch).to(devices[0]), devices)
    watched.append(("the joined output", weakref.ref(joined_output(trial, wrapper, numbered_rows(rows, devices[0])))))
    # Cycles are forgiven, and a pool's thread may need a moment to let go of its last task.
    for pause in (0, 0, 0.05, 0.5):
        if not (alive := sorted({name for name, reference in watched if reference() is not None})):
            return
        time.sleep(pause)
        gc.collect()
    raise Violation(f"still alive after the call: {', '.join(alive)}")
