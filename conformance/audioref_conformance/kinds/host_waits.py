"""How often a step makes the CPU wait for the GPU. It is counted the same way on real and on simulated devices."""

import contextlib
import linecache
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Trial, Violation, expect

# The first steps may fill caches, and a rare event such as replacing a code may wait. The best step counts.
_STEPS = 4


@contextlib.contextmanager
def on_a_gpu(trial: Trial) -> Iterator[None]:
    """``trial.with_gpus()``. A run on the CPU doesn't hold it against a subject that it won't run there."""
    asked_for_gpu = trial.device.type == "cuda"
    with trial.with_gpus():
        try:
            yield
        except Exception as error:
            if asked_for_gpu or isinstance(error, Violation):
                raise
            reason = str(error).partition("\n")[0]
            if "to numpy" in reason:
                raise NotApplicable("it computes on the CPU") from None
            raise Skipped(f"on a simulated GPU it raised {type(error).__name__}: {reason}") from None


def expect_few_waits(step: Callable[[], object], most: int, what: str) -> None:
    """Fail if even the best of a few calls of ``step``, which returns its result, waits more than ``most`` times."""
    result = step()
    if not (isinstance(result, Tensor) and result.is_cuda):
        raise NotApplicable("it computes on the CPU")
    waits = min((waits_in(step) for _ in range(_STEPS)), key=Counter.total)
    lines = [
        f"  {times} at {file.rpartition('-packages/')[2]}:{line}: {linecache.getline(file, line).strip()}"
        for (file, line), times in waits.most_common(5)
    ]
    count = "once" if waits.total() == 1 else f"{waits.total()} times"
    expect(waits.total() <= most, "\n".join([f"{what} waits for the GPU {count}, and {most} would do", *lines]))


def waits_in(step: Callable[[], object]) -> Counter[tuple[str, int]]:
    """How often a call of ``step`` waits, by file and line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return Counter((each.filename, each.lineno) for each in caught if "called a synchronizing" in str(each.message))
