"""How a benchmark's work is timed.

A shared machine changes speed from one second to the next, so rows timed one after another can't be compared. The rows
of a file therefore take turns, in several passes, and each keeps its quickest passes.
"""

import statistics
import time

import torch

SCHEMA = 1
ROLES = ("reference", "peer", "limit", "subject")
PASSES, PASSES_KEPT, SECONDS_PER_PASS = 8, 3, 0.1
SECONDS_AT_ONCE, MOST_ROUNDS = 0.6, 200


def synchronise():
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        torch.cuda.synchronize(index)


def wait_until_idle():
    """The thread pools of torch, NumPy and faiss spin for a while after their work, and would slow the next row."""
    for _ in range(25):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


def time_rounds(run, seconds, fewest=1):
    """The duration of each call, for as many calls as fill ``seconds``."""
    wait_until_idle()
    durations = []
    while len(durations) < fewest or (sum(durations) < seconds and len(durations) < MOST_ROUNDS):
        began = time.perf_counter()
        run()
        durations.append(time.perf_counter() - began)
    return durations


def time_in_passes(runs):
    """For each of ``runs``, the durations of the calls in its quickest passes."""
    passes = [[time_rounds(run, SECONDS_PER_PASS) for run in runs] for _ in range(PASSES)]
    quickest = (sorted(own, key=statistics.median)[:PASSES_KEPT] for own in zip(*passes, strict=True))
    return [[duration for one_pass in kept for duration in one_pass] for kept in quickest]


class Measure:
    """Call it once in a benchmark. With ``--benchmark-disable`` the work runs once, and ``timed`` is False.

    If ``waiting`` is a list, the row joins it to be timed in passes, so its work must stay callable after the test.
    """

    def __init__(self, benchmark, waiting=None):
        self._benchmark, self._waiting = benchmark, waiting
        self._amounts, self._median = {}, None
        self.timed = benchmark.enabled
        self.figures = {}

    def __call__(self, work, *, group, case, contender, role, device="cpu", size=None, size_label="", rounds=None):
        """Warm ``work`` up and return that call's result. It is timed with every GPU synchronised."""
        assert role in ROLES
        self._benchmark.group = group
        row = {"schema": SCHEMA, "case": case, "contender": contender, "role": role, "device": device}
        growth = {} if size is None else {"size": size, "size_label": size_label}
        self._benchmark.extra_info.update(row, **growth, figures=self.figures)

        def run():
            result = work()
            synchronise()
            return result

        result = self._benchmark.pedantic(run)
        if self.timed and self._waiting is not None:
            self._waiting.append((run, self.record))
        elif self.timed:
            self.record(time_rounds(run, 0, rounds) if rounds else time_rounds(run, SECONDS_AT_ONCE, 5))
        return result

    def record(self, durations):
        """Puts these in place of the warm-up's time."""
        self._benchmark.stats.stats.data[:] = durations
        self._median = statistics.median(durations)
        for label, amount in self._amounts.items():
            self.rate(label, amount)

    def rate(self, label, amount):
        """Record ``amount`` per second of the median time as the figure ``label``, once that time is known."""
        self._amounts[label] = amount
        if self._median:
            self.figures[label] = amount / self._median
