"""What a loader and a pipeline must both do: the requirements of all that deal out data, and those in these files."""

from collections.abc import Mapping
from typing import Any

from audioref_conformance.kinds.data.dealing.requirements import DEALING
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.data.training_loop.requirements import draws, empty, order, workers
from audioref_conformance.kinds.toolkit import Kind

__all__ = ["add_requirements", "draws", "empty", "order", "workers"]


def add_requirements(kind: Kind[Any, Any], loop: type[Loop], **own: Mapping[str, Any]) -> None:
    DEALING.add_to(
        kind,
        loop,
        covers={
            "note": "A tail is less than a batch for each rank, or for each worker of a stream. A stream that is dealt "
            "whole shards may also lose those that don't go round."
        },
        ranks_differ={"note": "Nor do two workers."},
        reshuffles={"applies": {"shuffles": [True]}},
        reshards={"applies": {"shuffles": [True], "sharded": [True]}},
        resumes={
            "note": "It is stopped within an epoch, between two, and with batches prefetched. With `resumes_draws`, "
            "the random draws must be the same too. One whose `state_dict` always raises, as with a stateful mode that "
            "is off, has no state."
        },
    )
    SHARED.add_to(kind, loop, **own)
