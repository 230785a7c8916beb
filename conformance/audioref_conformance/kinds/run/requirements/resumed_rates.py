"""A resumed run steps at the rates of the unbroken one."""

import itertools
import math

from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.restart import Restart, batch_at, next_batch, restarts
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.toolkit import Chart, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Process, Rehearsal

# These go on from the optimiser's rate, so their own count shows only at some later milestone.
_COUNTING_SCHEDULERS = {
    "StepLR",
    "MultiStepLR",
    "CosineAnnealingLR",
    "PolynomialLR",
    "SequentialLR",
    "ReduceLROnPlateau",
}
# A rate that is computed again in closed form differs by rounding.
_RATE_TOLERANCE = 1e-6


@KIND.must()
def resumes_schedule(run: Rehearsal) -> None:
    """On every rank the resumed run steps at the rates of the unbroken one, from the checkpoint on.

    Each restart begins the warm-up again or shifts the decay, so a run that is often preempted follows another
    schedule.
    """
    names = Names(run.first)
    judge_each(restarts(run), lambda restart: _expect_same_rates(restart, names))


def _expect_same_rates(restart: Restart, names: Names) -> None:
    compared, skips = False, restart.checkpoint.saves[-1].event.skips
    for key in dict.fromkeys(step.optimizer for step in restart.resumed.of(e.Step)):
        done = restart.steps_at_checkpoint(key)
        whole = [step for step in restart.unbroken.of(e.Step) if step.optimizer == key]
        taken = [step for step in restart.resumed.of(e.Step) if step.optimizer == key]
        # A schedule may go on through steps that a GradScaler skips, and the two launches needn't skip the same.
        expected = whole[done:] if done else []
        alike = itertools.takewhile(
            lambda pair: pair[0].skips == pair[1].skips - skips, zip(taken, expected, strict=False)
        )
        if not (done and (resumed := [step for step, _ in alike])):
            continue
        compared = True
        # Its later rates go by scores, which the two launches needn't share.
        if any("ReduceLROnPlateau" in facts.bases for facts in resumed[0].schedulers):
            resumed = resumed[:1]
        # A rate by the epoch goes with the epoch that the script takes up, which run.resumes_data judges.
        by_epoch = _changes_only_between_epochs(restart.unbroken, whole) and not _is_at_next_epoch(restart)
        takes_turns = len(whole) < restart.unbroken.updates or len(taken) < restart.resumed.updates
        for number, (got, wanted) in enumerate(zip(resumed, expected, strict=False), 1):
            # A critic that sits some updates out, perhaps at random, has no step that must match. It mustn't start
            # anew.
            if takes_turns and not _same_rates(got, whole[0]):
                continue
            allowed = [wanted, whole[done - 1], expected[0]] if by_epoch or takes_turns else [wanted]
            if not any(_same_rates(got, each) for each in allowed):
                group = next((n for n, (a, b) in enumerate(zip(got.rates, wanted.rates, strict=False)) if a != b), 0)
                series = {
                    "unbroken": ([step.number for step in whole], [step.rates[group] for step in whole]),
                    "resumed": ([done + step.number for step in resumed], [step.rates[group] for step in resumed]),
                }
                raise Violation(
                    f"{restart.words}, step {done + number} of {names.optimizer(key)} has a rate of "
                    f"{got.rates[group]:.6g}, and had {wanted.rates[group]:.6g} in the unbroken run",
                    Chart("The rate across the restart", series, "step", "rate"),
                )
        _expect_counts_kept(restart, whole[done - 1], resumed[0])
    if not compared:
        raise Skipped("no step followed the checkpoint in both launches after the same skips of a GradScaler")


def _same_rates(one: e.Step, other: e.Step) -> bool:
    return all(math.isclose(a, b, rel_tol=_RATE_TOLERANCE) for a, b in zip(one.rates, other.rates, strict=False))


def _changes_only_between_epochs(rank: Process, steps: list[e.Step]) -> bool:
    starts = [epoch.began.time for epoch in rank.epochs]
    changes = [(early, late) for early, late in itertools.pairwise(steps) if early.rates != late.rates]
    within = len(steps) > len(starts)
    return within and all(any(early.time < start < late.time for start in starts) for early, late in changes)


def _expect_counts_kept(restart: Restart, before: e.Step, after: e.Step) -> None:
    then, now = ([facts for facts in step.schedulers if facts.optimizer == step.optimizer] for step in (before, after))
    for old, new in zip(then, now, strict=False):
        if old.bases == new.bases and _COUNTING_SCHEDULERS.intersection(old.bases) and new.position <= 0 < old.position:
            raise Violation(
                f"{restart.words}, the {new.bases[0]} made at {new.line} counts from 0 again, and had got to "
                f"{old.position}: all its later changes of the rate come late"
            )


def _is_at_next_epoch(restart: Restart) -> bool:
    """Whether the checkpoint was written after an epoch had ended, and the resumed run doesn't take that up again."""
    time, saved = restart.time, restart.checkpoint.saves[0]
    last = [each for each in saved.process.epochs if each.began.time < saved.event.time][-1:]
    got = next_batch(restart.resumed, 0)
    if not (last and last[0].ended and last[0].ended.time < saved.event.time and got):
        return False
    wanted = next_batch(restart.unbroken, time)
    return wanted is not None and batch_at(got) == batch_at(wanted)
