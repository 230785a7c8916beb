"""Schedules move, and at the pace that they were made for."""

import itertools
import math
from collections import defaultdict

from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.requirements.optimizers import steps_of
from audioref_conformance.kinds.run.several import judge_all
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Pass, Process, Rehearsal

_MADE_FOR_STEPS = {"OneCycleLR", "CyclicLR"}
_LONGEST_WARM_UP = 50  # Epochs.
_STEEPEST_FALL = 0.01  # Within one epoch.


@KIND.must()
def schedules_advance(run: Rehearsal) -> None:
    """Each scheduler is stepped by the end of an epoch, and drives an optimiser that is in use. One that seems to
    count updates and is stepped by the epoch, or the reverse, fails as a should.

    The rate stays where it began, which after a warm-up's first step is almost zero.
    """
    steps_of(run)
    rank, names = run.first.ranks[0], Names(run.first)
    steps, by_optimizer = rank.of(e.Step), defaultdict(list)
    for step in steps:
        by_optimizer[step.optimizer].append(step)
    schedulers = {(facts.line, facts.optimizer): facts for facts in steps[-1].schedulers} if steps else {}
    if not schedulers:
        raise NotApplicable("the script has none of torch's schedulers")
    any_advanced = any(_has_advanced(key, by_optimizer[key]) for _, key in schedulers if key in by_optimizer)

    def judge(facts: e.SchedulerFacts) -> None:
        what, key = f"the {facts.bases[0]} made at {facts.line}", facts.optimizer
        if key not in by_optimizer:
            _expect_not_replaced(what, key, by_optimizer, steps, names)
        elif _has_advanced(key, by_optimizer[key]):
            _expect_right_pace(rank, what, facts, by_optimizer[key])
        elif facts.waits_at:
            raise Skipped(f"{what} was not stepped, but may be later: lower the count at {facts.waits_at}")
        elif facts.stepped_at and _has_epochs_of_its_own(rank) and not any_advanced:
            raise Skipped(f"{what} was not stepped, but the run didn't get to {facts.stepped_at}: shorten its epoch")
        elif not _has_had_its_turn(rank, facts, by_optimizer[key]):
            raise Skipped(f"{what} was not stepped, but no epoch or validation ended: raise --budget or --steps")
        else:
            raise Violation(
                f"{what} is never stepped: after {by_optimizer[key][-1].number - 1} steps and the end of an epoch, "
                f"the rate of {names.optimizer(key)} is still {by_optimizer[key][-1].rates[0]:.3g}"
            )

    judge_all(schedulers.values(), judge)


def _expect_not_replaced(
    what: str, key: str, in_use: dict[str, list[e.Step]], steps: list[e.Step], names: Names
) -> None:
    """An optimiser that never steps may be one that starts late, unless another has taken its parameters."""
    driven = {facts.optimizer for facts in steps[-1].schedulers}
    for other in in_use.keys() - driven:
        if set(names.optimizers[key].parameters) == set(names.optimizers[other].parameters):
            raise Violation(
                f"{what} drives {names.optimizer(key)}, which never steps. The parameters are trained by "
                f"{names.optimizer(other)}, which has no scheduler"
            )


def _has_advanced(key: str, steps: list[e.Step]) -> bool:
    """Any of an optimiser's schedulers will do, or a rate set by hand: one may wait for a warm-up to end."""
    states = [
        [(facts.position, facts.numbers) for facts in step.schedulers if facts.optimizer == key] for step in steps
    ]
    return any(state != states[0] for state in states) or len({step.rates for step in steps}) > 1


def _has_had_its_turn(rank: Process, facts: e.SchedulerFacts, steps: list[e.Step]) -> bool:
    def lies_between_steps(time: float) -> bool:
        return steps[0].time < time < steps[-1].time

    epoch_ended = any(lies_between_steps(each.began.time) for each in _main_epochs(rank)[1:])
    if "ReduceLROnPlateau" in facts.bases:
        return epoch_ended and any(lies_between_steps(each.began.time) for each in rank.validations)
    return epoch_ended


def _has_epochs_of_its_own(rank: Process) -> bool:
    """Where the loader starts again by itself, the script's epoch may be any number of steps."""
    return any(each.began.is_restart for each in _main_epochs(rank))


def _main_epochs(rank: Process) -> list[Pass]:
    return max(rank.streams.values(), key=len, default=[])


def _expect_right_pace(rank: Process, what: str, facts: e.SchedulerFacts, steps: list[e.Step]) -> None:
    epochs = _main_epochs(rank)
    # Where one scheduler drives others, it is unclear whose the rate is.
    drivers = [[each for each in step.schedulers if each.optimizer == facts.optimizer] for step in steps]
    if facts.waits_at or not epochs or any(len(each) != 1 for each in drivers):
        return
    pairs = zip(itertools.pairwise(steps), itertools.pairwise(drivers), strict=True)
    moves = [(early, late) for (early, late), ([old], [new]) in pairs if old.position != new.position]
    between_epochs = all(any(early.time < each.began.time < late.time for each in epochs) for early, late in moves)
    if moves and between_epochs and len(steps) >= 2 * len(moves) + 1:
        _expect_made_for_epochs(what, facts, [steps[0].rates[0], *(late.rates[0] for _, late in moves)])
    elif len(moves) == len(steps) - 1 >= sum(len(each.fetches) for each in epochs) / 2:
        _expect_made_for_steps(what, facts, epochs[0].loader.batches or 0)


def _expect_made_for_epochs(what: str, facts: e.SchedulerFacts, rates: list[float]) -> None:
    """``rates`` has each epoch's."""
    found, advice = f"{what} is stepped once in an epoch", 'Step it after each update (in Lightning, interval="step")'
    if facts.numbers.get("steps_per_epoch", 1) > 1 and "OneCycleLR" in facts.bases:
        raise Violation(f"{found}, against its own steps_per_epoch. {advice}")
    if _MADE_FOR_STEPS.intersection(facts.bases):
        raise Hazard(f"{found}. {advice}, unless its length is given in epochs")
    rises = [late - early for early, late in itertools.pairwise(rates)]
    is_linear = len(rises) > 1 and rises[-1] > 0 and math.isclose(rises[-2], rises[-1], rel_tol=0.01)
    if is_linear and (length := (facts.full_rate - rates[0]) / rises[-1]) > _LONGEST_WARM_UP:
        raise Hazard(f"{found}, so its warm-up to {facts.full_rate:.3g} takes {length:,.0f} epochs. {advice}")


def _expect_made_for_steps(what: str, facts: e.SchedulerFacts, batches: int) -> None:
    found, advice = f"{what} is stepped after each update", "If its settings count epochs, step it once in each"
    if facts.bases[0] in ("StepLR", "ExponentialLR"):
        fall = min(facts.numbers.get("gamma", 1), 1) ** (batches // facts.numbers.get("step_size", 1))
        if fall < _STEEPEST_FALL:
            raise Hazard(
                f"{found}, so in one epoch of {batches:,} batches the rate falls to {fall:.1g} of itself. {advice}"
            )
    if facts.bases[0] == "CosineAnnealingLR" and 2 * (length := facts.numbers.get("T_max", batches)) <= batches:
        raise Hazard(f"{found}, so the rate swings down and up again every {2 * length} batches. {advice}")
