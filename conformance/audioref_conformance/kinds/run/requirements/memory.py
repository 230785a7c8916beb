"""Nothing piles up."""

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Rehearsal

# The last update's graph and batch stay in their variables, and a trainer may hold one more.
_TOO_MANY = 3


@KIND.should()
def memory_steady(run: Rehearsal) -> None:
    """No graph or batch is kept from step to step.

    Memory grows with each step until the job is killed, hours in. `total += loss` is the usual cause.
    """
    for rank in run.first.ranks:
        for backward in rank.of(e.Backward):
            if backward.kept_graphs >= _TOO_MANY:
                raise Violation(
                    f"in update {backward.update + 1}, the graphs of the {backward.kept_graphs} updates before it are "
                    f"still in memory. Something keeps the loss of {backward.line}, or a part of it, without "
                    "`.detach()` or `.item()`"
                )
        for epoch in rank.epochs:
            if (most := max(fetch.kept_batches for fetch in epoch.fetches)) > _TOO_MANY:
                found = f"the batches of {most} earlier updates are still in memory"
                raise Violation(f"{found}, from {naming.loader(epoch.loader)}")
    if run.first.updates <= _TOO_MANY:
        raise Skipped(f"it takes {_TOO_MANY + 1} updates: raise --steps or --budget")
