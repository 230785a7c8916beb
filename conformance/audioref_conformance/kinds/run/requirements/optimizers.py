"""Gradients reach optimisers, once and unspoiled, and schedules move."""

from collections import defaultdict

from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Process, Rehearsal


def _steps(run: Rehearsal) -> list[e.Step]:
    if not (steps := [step for _, step in run.first.all_of(e.Step)]):
        raise Skipped("no step was taken")
    return steps


def _with_gradient(launch: Launch) -> set[str]:
    return {name for _, backward in launch.all_of(e.Backward) for name in backward.reached}


def _used(launch: Launch) -> set[str]:
    """The parameters whose modules ran with gradients on, in an update that was completed."""
    calls = [(rank, call) for rank in launch.ranks for call in rank.training_work if isinstance(call, e.Called)]
    used = {name for rank, call in calls if call.update < rank.updates for name in call.first_used}
    return used & Names(launch).shapes.keys()


def _in_no_optimizer(launch: Launch) -> set[str]:
    held = {
        name for _, each in launch.all_of(e.Optimizers) for facts in each.by_key.values() for name in facts.parameters
    }
    return _with_gradient(launch) - held


@KIND.must()
def optimizers_are_live(run: Rehearsal) -> None:
    """An optimiser that steps holds some parameter that gets a gradient. One whose model starts late is not judged.

    The optimiser was built on another copy of the model, so the copy in use never learns.
    """
    steps, names = _steps(run), Names(run.first)
    live = {step.optimizer for step in steps if step.has_gradient}
    orphans, used, remark = _in_no_optimizer(run.first), _used(run.first), ""
    for key, step in {step.optimizer: step for step in steps if step.optimizer not in live}.items():
        held = names.optimizers[key].parameters
        found = f"{names.optimizer(key)} steps at {step.line}, but nothing that it holds gets a gradient: "
        found += names.parameters(held)
        shapes = {names.shapes[name] for name in held}
        twins = [name for name in orphans if names.shapes[name] in shapes]
        if 2 * len(twins) >= len(held):
            raise Violation(f"{found}. The gradients go to {names.parameters(orphans)}, which no optimiser holds")
        if not live or (used.intersection(held) and _with_gradient(run.first).isdisjoint(held)):
            raise Violation(found)
        if _with_gradient(run.first).intersection(held):
            raise Violation(f"{found}. Their gradients are cleared before the step")
        remark = f"{found}. They were never used, so they may start later: make them start at once to rehearse them"
    if remark:
        raise Skipped(remark)


@KIND.should()
def parameters_train(run: Rehearsal) -> None:
    """Each trainable parameter that is used gets a gradient and is in an optimiser.

    It keeps its random initial values for the whole run. If that is meant, `requires_grad_(False)` says so and is
    faster.
    """
    _steps(run)
    names, found = Names(run.first), []
    if orphans := _in_no_optimizer(run.first):
        found.append(f"gradients reach {names.parameters(orphans)}, which no optimiser holds")
    set_by_hand = {step.optimizer for step in _steps(run) if step.has_gradient} - {
        step.optimizer for step in _steps(run) if step.sources
    }
    by_hand = {name for key in set_by_hand for name in names.optimizers[key].parameters}
    held = {name for facts in names.optimizers.values() for name in facts.parameters}
    bypassed = {name for _, call in run.first.all_of(e.Called) for name in call.first_bypassed}
    if idle := (_used(run.first) | bypassed & held) - _with_gradient(run.first) - by_hand:
        found.append(f"no gradient reaches {names.parameters(idle)}, which the forward pass uses")
    if found:
        raise Violation("; and ".join(found))


@KIND.must()
def gradients_cleared(run: Rehearsal) -> None:
    """A step uses no gradient that an earlier step used, or that another optimiser's loss left. Accumulation is no
    fault.

    Old gradients grow into every step, or a critic is trained to help the generator that it should oppose.
    """
    steps, names = _steps(run), Names(run.first)
    for step in steps:
        if step.stale:
            raise Violation(
                f"step {step.number} of {names.optimizer(step.optimizer)}, at {step.line}, uses "
                "gradients that an earlier "
                f"step has used: nothing clears those of {names.parameters(step.stale)}"
            )
    for rank in run.first.ranks:
        _expect_own_gradients(rank, names)
    if run.first.updates < 2:
        raise Skipped("it takes two updates: raise --steps")


def _expect_own_gradients(rank: Process, names: Names) -> None:
    """An optimiser's own losses are those whose backward pass comes last before one of its steps."""
    holders = {name: key for key, facts in names.optimizers.items() for name in facts.parameters}
    backwards = {backward.number: backward for backward in rank.of(e.Backward)}
    reach = {number: frozenset(map(holders.get, each.reached)) for number, each in backwards.items()}
    own_reach, own_lines, latest = defaultdict(set), defaultdict(set), None
    for event in rank.events:
        if isinstance(event, e.Backward):
            latest = event
        elif isinstance(event, e.Step) and latest and latest.number in event.sources:
            own_reach[event.optimizer].add(reach[latest.number])
            own_lines[event.optimizer].add((reach[latest.number], latest.line))
    for step in rank.of(e.Step):
        for number, parameters in step.sources.items():
            backward, mine = backwards[number], step.optimizer
            for other in own_reach.keys() - {mine}:
                by_reach = reach[number] in own_reach[other] - own_reach[mine]
                by_line = (reach[number], backward.line) in own_lines[other] - own_lines[mine]
                is_shared = not set(parameters).isdisjoint(names.optimizers[other].parameters)
                if (by_reach or by_line) and own_lines[mine] and not is_shared:
                    raise Violation(
                        f"{names.optimizer(mine)} steps at {step.line} with gradients that the backward pass at "
                        f"{backward.line} left in {names.parameters(parameters)}. That pass is for "
                        f"{names.optimizer(other)}: clear the gradients after it"
                    )


@KIND.must()
def clips_unscaled(run: Rehearsal) -> None:
    """Under a `GradScaler`, gradients are unscaled before they are clipped.

    The threshold is in effect 65,536 times smaller, so every gradient is crushed to almost nothing.
    """
    clips = [clip for _, clip in run.first.all_of(e.Clipped)]
    for clip in clips:
        if clip.while_scaled:
            raise Violation(
                f"the gradients are clipped at {clip.line} while they are still scaled by {clip.while_scaled:,.0f}: "
                "call scaler.unscale_(optimizer) first"
            )
    if not clips:
        raise NotApplicable("the script doesn't clip with torch's functions")
    if not any(backward.scaled for _, backward in run.first.all_of(e.Backward)):
        raise NotApplicable("no GradScaler scales the loss")


@KIND.must()
def schedules_advance(run: Rehearsal) -> None:
    """Each scheduler is stepped by the end of an epoch, and drives an optimiser that is in use.

    The rate stays where it began, which after a warm-up's first step is almost zero.
    """
    _steps(run)
    rank, names = run.first.ranks[0], Names(run.first)
    steps, by_optimizer = rank.of(e.Step), defaultdict(list)
    for step in steps:
        by_optimizer[step.optimizer].append(step)
    schedulers = {(facts.line, facts.optimizer): facts for facts in steps[-1].schedulers} if steps else {}
    if not schedulers:
        raise NotApplicable("the script has none of torch's schedulers")
    unjudged = ""
    for facts in schedulers.values():
        what, key = f"the {facts.bases[0]} made at {facts.line}", facts.optimizer
        if key not in by_optimizer:
            _expect_not_replaced(what, key, by_optimizer, steps, names)
        elif not _has_advanced(key, by_optimizer[key]):
            if not _has_had_its_turn(rank, facts, by_optimizer[key]):
                unjudged = f"{what} was not stepped, but no epoch or validation ended: raise --budget or --steps"
                continue
            raise Violation(
                f"{what} is never stepped: after {by_optimizer[key][-1].number - 1} steps and the end of an epoch, "
                f"the rate of {names.optimizer(key)} is still {by_optimizer[key][-1].rates[0]:.3g}"
            )
    if unjudged:
        raise Skipped(unjudged)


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
    positions = {tuple(facts.position for facts in step.schedulers if facts.optimizer == key) for step in steps}
    return len(positions) > 1 or len({step.rates for step in steps}) > 1


def _has_had_its_turn(rank: Process, facts: e.SchedulerFacts, steps: list[e.Step]) -> bool:
    def lies_between_steps(time: float) -> bool:
        return steps[0].time < time < steps[-1].time

    epoch_ended = any(
        lies_between_steps(each.began.time) for each in max(rank.streams.values(), key=len, default=[])[1:]
    )
    if "ReduceLROnPlateau" in facts.bases:
        return epoch_ended and any(lies_between_steps(each.began.time) for each in rank.validations)
    return epoch_ended
