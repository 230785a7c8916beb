"""What a sampler and a batch sampler must both do."""

import itertools
from typing import Any

from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampling.driver import SEEDS, SHARDED, SHUFFLING, Deal
from audioref_conformance.kinds.data.sampling.restarting import Restarts, expect_second_iter_harmless
from audioref_conformance.kinds.data.shared_requirements import SharedRequirements
from audioref_conformance.kinds.toolkit import NotApplicable

SHARED: SharedRequirements[Deal] = SharedRequirements()


@SHARED.must(applies={"repeats": (True,), **SHARDED})
@laws.RANKS_DIFFER
def ranks_differ(deal: Deal) -> None:
    # More ranks than repeated augmentation has copies, since ranks that hold copies of one item are meant to agree.
    laws.ranks_differ(deal.with_steps(10, world_size=8).shards())


@SHARED.must(
    given=lambda deal: deal.layouts(),
    pinned=lambda deal: deal.edges(),
    cost=2,
    applies={"tail": ("pad", "drop"), **SHARDED},
)
@laws.EQUAL_STEPS
def equal_steps(deal: Deal, **layout: Any) -> None:
    laws.equal_steps(deal.of(**layout).shards(), deal.unit)


# Two fair shuffles of 20 steps agree once in 2e18, far below the suite's false-alarm rate of 1e-6.
@SHARED.must(
    given={"steps": st.integers(20, 60), "world_size": st.just(1), "seed": SEEDS},
    pinned=lambda deal: [{"steps": 20, "world_size": 3, "seed": 0}] if deal.traits.sharded else [],
    cost=8,
    applies=SHUFFLING,
)
@laws.RESHUFFLES
def reshuffles(deal: Deal, steps: int, world_size: int, seed: int) -> None:
    """So has each pass of one that is endless."""
    deal = deal.with_steps(steps, world_size).of(seed=seed)
    for rank in range(world_size):
        sampler = deal.build(rank)
        orders = list(itertools.islice(deal.epochs(sampler), 3))
        if not (deal.is_endless or hasattr(sampler, "set_epoch")) and orders[1] in (orders[0], []):
            raise NotApplicable("the subject has no set_epoch; build it with a new seed for each epoch")
        laws.reshuffles(orders, f"rank {rank}'s {'pass' if deal.is_endless else 'epoch'}")


@SHARED.should(applies={**SHUFFLING, **SHARDED})
@laws.RESHARDS
def reshards(deal: Deal) -> None:
    laws.reshards(deal.with_steps(deal.steps_to_reshard, world_size=2).changing_epochs(), "rank 0's epoch")


@SHARED.must(
    given=lambda deal: deal.layouts() | {"stops": st.lists(st.integers(1, 6), min_size=1, max_size=3)},
    pinned=lambda deal: [
        case | {"stops": [steps, *later]} for later in ([], [2]) for case, steps in deal.stopping_cases()
    ],
    cost=2,
)
@laws.RESUMES
def resumes(deal: Deal, stops: list[int], **layout: Any) -> None:
    """The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends."""
    Restarts(deal.of(**layout)).from_state(stops)


def _offsets(deal: Deal) -> list[dict[str, Any]]:
    return [case | {"steps": steps} for case, steps in deal.stopping_cases()]


@SHARED.must(given=lambda deal: deal.layouts() | {"steps": st.integers(1, 6)}, pinned=_offsets, cost=3)
@laws.RESUMES._replace(rule="One that is told how much of an epoch this rank has had goes on with the rest.")
def resumes_by_offset(deal: Deal, steps: int, **layout: Any) -> None:
    """It applies if the adapter has two more parameters, `epoch=0, offset=0`. It then sets that epoch itself. The
    offset counts what it yields: indices, or batches.
    """
    Restarts(deal.of(**layout)).from_offset(steps * deal.step)


@SHARED.should(pinned=_offsets, applies={"tail": ("pad", "drop", "exact")})
def offset_holds_once(deal: Deal, steps: int, **layout: Any) -> None:
    """An offset holds for its own epoch alone: after the next `set_epoch`, the epoch is whole.

    Unless the training loop clears the offset, every later epoch lacks as many items as were skipped once.
    """
    Restarts(deal.of(**layout)).after_offset(steps * deal.step)


@SHARED.must(pinned=_offsets)
def resumes_under_workers(deal: Deal, steps: int, **layout: Any) -> None:
    """Resuming, from a state or an offset, survives a second call of `iter()`.

    A DataLoader with workers calls `iter()` twice on its batch sampler, or on its sampler where `batch_size=None`, and
    drops the first iterator unused.

    The first iterator uses up the saved position, so with workers each restart replays the epoch from its start.
    """
    expect_second_iter_harmless(deal.of(**layout), lambda restarts: restarts.from_state([steps]))


@SHARED.also(pinned=_offsets)
def _offset_under_workers(deal: Deal, steps: int, **layout: Any) -> None:
    expect_second_iter_harmless(deal.of(**layout), lambda restarts: restarts.from_offset(steps * deal.step))
