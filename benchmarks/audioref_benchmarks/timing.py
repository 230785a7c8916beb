"""How a benchmark's work is timed.

A shared machine changes speed from one second to the next, so rows timed one after another can't be compared. The rows
of a file therefore take turns, in several passes, and each keeps its quickest passes.
"""

import statistics
import time
from collections.abc import Callable, Sequence

# Times one row for a moment, and gives the seconds of each call. It gives none if the row can no longer be timed.
Turn = Callable[[], list[float]]

PASSES, PASSES_KEPT, SECONDS_PER_PASS = 7, 3, 0.05
_MOST_ROUNDS = 200
# A row whose single calls are long averages over the machine's changes, and needs no more passes than it keeps.
_SECONDS_PER_ROW = 2.0


def wait_until_idle() -> None:
    """The thread pools of torch, NumPy and faiss spin for a while after their work, and would slow the next row."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return


def time_rounds(run: Callable[[], object], seconds: float = SECONDS_PER_PASS, fewest: int = 1) -> list[float]:
    """The duration of each call, for as many calls as fill ``seconds``."""
    wait_until_idle()
    durations: list[float] = []
    while len(durations) < fewest or (sum(durations) < seconds and len(durations) < _MOST_ROUNDS):
        began = time.perf_counter()
        run()
        durations.append(time.perf_counter() - began)
    return durations


def time_in_passes(turns: Sequence[Turn]) -> list[list[float]]:
    """For each row, the durations of the calls in its quickest passes."""
    passes: list[list[list[float]]] = [[] for _ in turns]
    for _ in range(PASSES):
        for turn, own in zip(turns, passes, strict=True):
            has_enough = len(own) >= PASSES_KEPT and sum(map(sum, own)) > _SECONDS_PER_ROW
            if not has_enough and (durations := turn()):
                own.append(durations)
    quickest = (sorted(own, key=statistics.median)[:PASSES_KEPT] for own in passes)
    return [[duration for one_pass in kept for duration in one_pass] for kept in quickest]
