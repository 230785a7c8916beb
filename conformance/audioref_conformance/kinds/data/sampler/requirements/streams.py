"""Samplers that never end."""

import itertools

from hypothesis import assume

from audioref_conformance.kinds.data.sampler.allocation import allocated_bytes
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import first_item, usual_shuffle
from audioref_conformance.kinds.toolkit import expect


@KIND.must(
    pinned=[{"size": 2, "world_size": 1}, {"size": 3, "world_size": 2}],
    applies={"tail": ("endless",)},
)
def endless(trial: SamplerTrial, size: int, world_size: int) -> None:
    """An endless sampler is still going after 10,000 passes over a small dataset (2,000 at the quick profile).

    Training on a small dataset stops early, or crashes with StopIteration, days into the run.
    """
    assume(trial.traits.sharded or world_size == 1)
    size *= trial.traits.batch_size
    wanted = (2000 if trial.profile == "quick" else 10_000) * size // world_size + size
    script = IndexDeal(trial, size=size, world_size=world_size).script()
    script.set_epoch(0)
    count = sum(1 for _ in itertools.islice(script.loader, wanted))
    expect(count == wanted, f"it ends after {count} indices, about {count * world_size // size} passes")


@KIND.should(pinned=[{"size": 1000}], applies={"tail": ("endless",)})
def lazy(trial: SamplerTrial, size: int) -> None:
    """An endless sampler gives its first index without building many passes first.

    Start-up takes many seconds and gigabytes on every rank: 1,000 passes over 100,000 items are 100 million ints.
    """
    shuffle = usual_shuffle(trial)
    spent = allocated_bytes(lambda: first_item(trial.call(size, 1, 0, 0, shuffle)))
    # A few copies of one pass take under 200 bytes an item, and 1,000 passes at least 4,000.
    expect(spent <= 2000 * size, f"it allocates {spent / size:,.0f} bytes per item before its first index")
