"""What a sampler and a batch sampler must both do: the requirements of all that deal out data, and offsets."""

import inspect
from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.dealing.requirements import DEALING
from audioref_conformance.kinds.data.dealing.resuming import expect_resumption
from audioref_conformance.kinds.data.sampling.driver import SEEDS, Deal
from audioref_conformance.kinds.data.sampling.traits import EACH_ONCE, SHARDED, SHUFFLING
from audioref_conformance.kinds.data.shared_requirements import SharedRequirements
from audioref_conformance.kinds.toolkit import Kind, NotApplicable, Violation, need

_SHARED: SharedRequirements[Deal] = SharedRequirements()


def add_requirements(kind: Kind[Any, Any], deal: type[Deal], cost: int, **notes: str) -> None:
    """``cost`` is that of judging the shares of one input. ``notes`` follow the rules of `disjoint` and `covers`."""
    any_layout = {"given": deal.layouts, "pinned": deal.edges}
    DEALING.add_to(
        kind,
        deal,
        disjoint={**any_layout, "cost": cost, "applies": EACH_ONCE, "note": notes.get("disjoint")},
        covers={**any_layout, "cost": cost, "applies": EACH_ONCE, "note": notes.get("covers")},
        equal_steps={**any_layout, "cost": 2},
        ranks_differ={"applies": {"repeats": (True,), **SHARDED}},
        reshuffles={
            # Two fair shuffles of 20 steps agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
            "given": {"steps": st.integers(20, 60), "world_size": st.just(1), "seed": SEEDS},
            "pinned": lambda deal: [{"steps": 20, "world_size": 3, "seed": 0}] if deal.traits.sharded else [],
            "cost": 8,
            "applies": SHUFFLING,
            "note": "So has each pass of one that is endless.",
        },
        reshards={"applies": {**SHUFFLING, **SHARDED}},
        resumes={
            "given": lambda deal: deal.layouts() | {"stops": st.lists(st.integers(1, 6), min_size=1, max_size=3)},
            "pinned": _one_stop_and_two,
            "cost": 2,
            "note": "The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends.",
        },
    )
    _SHARED.add_to(kind, deal)


def _one_stop(deal: Deal) -> list[dict[str, Any]]:
    return deal.stopping_cases()


def _one_stop_and_two(deal: Deal) -> list[dict[str, Any]]:
    return [*_one_stop(deal), *(case | {"stops": [*case["stops"], 2]} for case in _one_stop(deal))]


def _offset(deal: Deal) -> int:
    """Rules the requirement out unless the adapter has the two further parameters."""
    subject = deal.trial.subject
    if list(inspect.signature(subject.adapter).parameters)[len(subject.kind.arguments) :][:2] != ["epoch", "offset"]:
        raise NotApplicable("the adapter takes no further arguments `epoch=0, offset=0`")
    return deal.stops[0] * deal.step


@_SHARED.must(
    given=lambda deal: deal.layouts() | {"stops": st.lists(st.integers(1, 6), min_size=1, max_size=1)},
    pinned=_one_stop,
    cost=3,
)
@laws.RESUMES._replace(rule="One that is told how much of an epoch this rank has had goes on with the rest.")
def resumes_by_offset(deal: Deal, iter_twice: bool = False) -> None:
    """It applies if the adapter has two more parameters, `epoch=0, offset=0`. It then sets that epoch itself. The
    offset counts what it yields: indices, or batches.
    """
    offset = _offset(deal)
    rest = deal.unbroken_steps(offset, offset=0, iter_twice=iter_twice)[offset:]
    got = deal.last_ranks_steps(offset=offset, global_seed=1, iter_twice=iter_twice)
    laws.same_steps(got[: len(rest)] if deal.is_endless else got, rest, f"built with epoch={deal.epoch}, {offset=}")


@_SHARED.should(pinned=_one_stop, applies={"tail": ("pad", "drop", "exact")})
def offset_holds_once(deal: Deal) -> None:
    """An offset holds for its own epoch alone: after the next `set_epoch`, the epoch is whole.

    Unless the training loop clears the offset, every later epoch lacks as many items as were skipped once.
    """
    offset = _offset(deal)
    deal.unbroken_steps(offset, offset=0)
    need(deal.script(offset=0).loader, "set_epoch")
    setups = deal.setup(offset=offset, global_seed=1), deal.setup(offset=0)
    got, whole = (deal.trace(setup, 2).ranks[-1][1].item_batches for setup in setups)
    laws.same_steps(got, whole, f"in the epoch after one that began at offset {offset}")


@_SHARED.must(pinned=_one_stop)
def resumes_under_workers(deal: Deal) -> None:
    """Resuming, from a state or an offset, survives a second call of `iter()`.

    A DataLoader with workers calls `iter()` twice on its batch sampler, or on its sampler where `batch_size=None`, and
    drops the first iterator unused.

    The first iterator uses up the saved position, so with workers each restart replays the epoch from its start.
    """
    _expect_second_iter_harmless(deal, _resumes_from_state)


@_SHARED.also(pinned=_one_stop)
def _offset_under_workers(deal: Deal) -> None:
    _expect_second_iter_harmless(deal, resumes_by_offset)


def _resumes_from_state(deal: Deal, iter_twice: bool) -> None:
    expect_resumption(deal.trial, *deal.interruptions(iter_twice=iter_twice))


def _expect_second_iter_harmless(deal: Deal, resumes: Callable[[Deal, bool], None]) -> None:
    """``resumes`` passes with two calls of ``iter``, provided that it passes with one."""
    try:
        resumes(deal, False)
    except Violation:
        raise NotApplicable("it doesn't resume even without workers") from None
    deal.trial.step("with iter() called twice for each epoch")
    resumes(deal, True)
