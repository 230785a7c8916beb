"""What a loader must do: the shared requirements, some of them also on datasets of any size."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hypothesis import assume, strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.dealing.resuming import expect_resumption
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.driver import LoaderLoop
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.data.training_loop.requirements import add_requirements
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.traces import Trace
from audioref_conformance.traces.recording import record

add_requirements(KIND, LoaderLoop, distinct_workers={"name": "distinct_randomness"})


def _without_workers(trial: LoaderTrial) -> LoaderLoop:
    """Generated inputs are many, and a start of workers for each would take too long."""
    loop = LoaderLoop(trial)
    if record(trial, loop.plainest, 1).workers:
        raise NotApplicable("it always starts workers")
    return loop


def _on_any_shape(name: str, judge: Callable[[LoaderLoop, Trace], None]) -> None:
    """Each rank has at least one full batch and one shard, and ``extra_items`` more are shared among them."""

    def shapes(trial: LoaderTrial) -> dict[str, Any]:
        batch_sizes = st.just(trial.traits.batch_size) if trial.traits.batch_size else st.integers(1, 4)
        return {"world_size": st.integers(1, 4), "batch_size": batch_sizes, "extra_items": st.integers(0, 24)}

    def edges(trial: LoaderTrial) -> list[dict[str, int]]:
        """One item short of another batch on each rank, and one item over."""
        size = trial.traits.batch_size or 2
        return [{"world_size": 2, "batch_size": size, "extra_items": extra} for extra in (2 * size - 1, 1)]

    @KIND.requirements[f"loader.{name}"].also(given=shapes, pinned=edges, cost=3)
    def body(trial: LoaderTrial, world_size: int, batch_size: int, extra_items: int) -> None:
        loop = _without_workers(trial)
        assume(name == "equal_steps" or not trial.traits.repeats)
        layout = loop.layout(world_size, 0)
        size = layout.ranks * batch_size * trial.traits.shard_size + extra_items
        try:
            trace = record(trial, replace(loop.setup(layout, size), batch_size=batch_size), 2)
        except ValueError:
            # A stream may refuse a dataset that has fewer shards than there are ranks.
            assume(size >= 16 * layout.ranks)
            raise
        assume(trace.ended)
        judge(loop, trace)


_on_any_shape("disjoint", lambda loop, trace: laws.epochs_are_disjoint(*loop.with_tail(trace, padded=True)))
_on_any_shape("covers", lambda loop, trace: laws.epochs_cover(*loop.with_tail(trace, padded=False)))
_on_any_shape("equal_steps", lambda loop, trace: laws.epochs_have_equal_steps(trace))


@KIND.requirements["loader.resumes"].also(
    given={"stops": st.sets(st.integers(1, 8), min_size=1, max_size=3).map(sorted)}, cost=4
)
def _resumes_anywhere(trial: LoaderTrial, stops: list[int]) -> None:
    loop = _without_workers(trial)
    layout = loop.plainest.layout
    expect_resumption(trial, loop.stopping(loop.setup(layout, 4 * layout.ranks * loop.batch_size), lambda steps: stops))
