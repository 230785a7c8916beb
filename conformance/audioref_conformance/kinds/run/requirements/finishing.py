"""The run goes on, and its numbers stay numbers."""

import itertools
import math
from collections.abc import Iterator

from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Process, Rehearsal


@KIND.must()
def finishes(run: Rehearsal) -> None:
    """No rank raises or hangs, in the first launch or after it has loaded its checkpoint.

    The job dies or stalls on the GPUs, often only at its first validation or its first restart.
    """
    _expect_no_failure(run.first, "the run")
    if run.doubt:
        raise Skipped(f"{run.doubt}: raise --budget, or give the script less data")
    # One that refuses to start in a used folder, or takes other arguments, has not been resumed.
    if run.resumed and run.resumed.got_to_its_checkpoint:
        _expect_no_failure(run.resumed, "the resumed run")


def _expect_no_failure(launch: Launch, which: str) -> None:
    if launch.ending.how not in ("crashed", "hung"):
        return
    after = f"after update {launch.updates}" if launch.updates else "before its first update"
    if launch.crash and launch.crash[1].unsimulated:
        raise Skipped(f"{which} needs a real GPU {after}, so rehearse it with --device cuda: {launch.crash[1].cause}")
    if launch.ending.how == "hung":
        found = f"{which} hangs {after}: {launch.ending.cause}"
    elif launch.crash:
        process, crash = launch.crash
        on_rank = f" on rank {process.rank}" * (process in launch.ranks and len(launch.ranks) > 1)
        found = f"{which} raises{on_rank} {after}: {crash.cause}"
    else:
        found = f"{which} dies {after}: {launch.ending.cause}"
    raise Violation("\n".join(filter(None, [found, _first_difference(launch)])))


def _first_difference(launch: Launch) -> str:
    """Of the ranks' collectives. A rank that has raised may simply have fewer."""
    for together in itertools.zip_longest(*(rank.of(e.Collective) for rank in launch.ranks)):
        if None in together and launch.ending.how != "hung":
            return ""
        if len({each and (each.name, each.values) for each in together}) > 1:
            calls = (f"rank {rank.rank} {_words(each)}" for rank, each in zip(launch.ranks, together, strict=True))
            return f"The first collective on which the ranks differ: {', and '.join(calls)}."
    return ""


def _words(collective: e.Collective | None) -> str:
    if collective is None:
        return "calls none"
    return (
        f"calls {collective.name}{f' on {collective.values:,} values' * bool(collective.values)} at {collective.line}"
    )


@KIND.must()
def finite(run: Rehearsal) -> None:
    """Losses and weights stay finite. A step that a `GradScaler` or the script itself skips is no fault.

    One NaN spreads to every weight and every rank, and all later steps and checkpoints are lost.
    """
    for launch in filter(None, (run.first, run.resumed)):
        for rank in launch.ranks:
            if found := min(_not_finite(rank, Names(launch)), key=lambda sign: sign[0], default=None):
                raise Violation("in the resumed run, " * launch.orders.resumed + found[1])
    if not run.first.updates:
        raise Skipped("no step was taken")


def _not_finite(rank: Process, names: Names) -> Iterator[tuple[float, str]]:
    """Each sign of it, after the number of its update. Causes come before their effects."""
    used = {number for step in rank.of(e.Step) for number in step.sources}
    for loss in rank.of(e.Backward):
        if loss.number in used and not (loss.scaled or math.isfinite(loss.loss)):
            found = f"the loss at {loss.line} is {loss.loss} in update {loss.update + 1} on rank {rank.rank}"
            yield loss.update + 1, f"{found}, and a step is taken with it"
    # An infinity that is there from the start may be meant, as in a mask. If it isn't, the loss shows it.
    meant = {name for weights in rank.of(e.Weights) if not weights.steps for name in weights.not_finite}
    for weights in rank.of(e.Weights):
        if spoiled := [name for name in weights.not_finite if name not in meant]:
            found = f"after update {weights.update} there is a NaN or an infinity in"
            yield weights.update, f"{found} {names.parameters(spoiled)}"
    states = rank.of(e.State)
    for state in states:
        if new := sorted({*state.not_finite} - {*states[0].not_finite}):
            yield state.update, f"after update {state.update} there is a NaN in {names.buffers(new)}"
    for stuck in rank.of(e.SkipsEveryStep):
        loss = rank.of(e.Backward)[-1]
        what = "its gradient is not finite" if math.isfinite(loss.loss) else f"it is {loss.loss}"
        found = f"after update {stuck.update} the GradScaler skips every step: whatever the scale of the loss at"
        yield math.inf, f"{found} {loss.line}, {what}"
