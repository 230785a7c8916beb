"""The random draws that are made for the items."""

from functools import partial

from audioref_conformance import laws
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import Violation
from audioref_conformance.traces import Trace


@SHARED.must()
@laws.DISTINCT_WORKERS
def distinct_workers(loop: Loop) -> None:
    loop.judge_each(laws.workers_draw_apart, loop.drawing_traces())


@SHARED.must(applies={"sharded": [True]})
@laws.DISTINCT_RANKS
def distinct_ranks(loop: Loop) -> None:
    # With workers first, since that is how most runs are made.
    traces = sorted((trace for trace in loop.drawing_traces() if len(trace.ranks) > 1), key=lambda each: -each.workers)

    def judge(trace: Trace) -> None:
        try:
            laws.ranks_draw_apart(trace)
        except Violation as violation:
            only_here = "; with workers they don't, so if training always has some, declare `num_workers`"
            raise Violation(f"{violation}{only_here * (trace.workers < traces[0].workers)}", violation.chart) from None

    loop.judge_each(judge, traces)


@SHARED.must(applies={"shuffles": [True]})
@laws.DISTINCT_EPOCHS
def distinct_epochs(loop: Loop) -> None:
    loop.judge_each(laws.epochs_draw_apart, loop.drawing_traces())


@SHARED.should()
@laws.DISTINCT_ROWS
def distinct_rows(loop: Loop) -> None:
    loop.judge_each(partial(laws.for_each_source, laws.distinct_rows), loop.drawing_traces())


@SHARED.should()
@laws.DRAWS_IGNORE_PLACE
def draws_ignore_place(loop: Loop) -> None:
    loop.judge_each(partial(laws.for_each_source, laws.draws_ignore_place), loop.drawing_traces())
