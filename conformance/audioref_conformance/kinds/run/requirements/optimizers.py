"""Gradients reach optimisers, once and unspoiled, and schedules move."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.several import judge_all
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Process, Rehearsal

_FEWEST_UPDATES = 4


def steps_of(run: Rehearsal) -> list[e.Step]:
    if not (steps := [step for _, step in run.first.all_of(e.Step)]):
        raise Skipped("no step was taken")
    return steps


def _with_gradient(launch: Launch) -> set[str]:
    return {name for _, backward in launch.all_of(e.Backward) for name in backward.reached}


def _used(launch: Launch) -> set[str]:
    """The parameters whose modules ran with gradients on, in an update that was completed."""
    calls = [(rank, call) for rank in launch.ranks for call in rank.training_work if isinstance(call, e.Called)]
    in_training = [call for rank, call in calls if call.update < rank.updates and not call.validates]
    used = {name for call in in_training for name in call.first_used}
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
    steps, names = steps_of(run), Names(run.first)
    live = {step.optimizer for step in steps if step.has_gradient}
    orphans, used = _in_no_optimizer(run.first), _used(run.first)

    def judge(step: e.Step) -> None:
        key = step.optimizer
        held = names.optimizers[key].parameters
        found = f"{names.optimizer(key)} steps at {step.line}, but nothing that it holds gets a gradient: "
        found += names.parameters(held)
        shapes = {names.shapes[name] for name in held}
        twins = [name for name in orphans if names.shapes[name] in shapes]
        if 2 * len(twins) >= len(held):
            raise Violation(f"{found}. The gradients go to {names.parameters(orphans)}, which no optimiser holds")
        reached = _with_gradient(run.first).intersection(held)
        if reached and (not live or _follows_own_backward_pass(run.first.ranks[0], key, reached)):
            raise Violation(f"{found}. Their gradients are cleared before the step")
        if not live:
            raise Violation(found)
        if not reached and used.intersection(held):
            raise Hazard(f"{found}. The forward pass uses them, so it is sound only if they start to train later")
        raise Skipped(f"{found}. They may start later: make them start at once to rehearse them")

    judge_all({step.optimizer: step for step in steps if step.optimizer not in live}.values(), judge)


def _follows_own_backward_pass(rank: Process, optimizer: str, held: set[str]) -> bool:
    """A critic that starts late may get gradients from the generator's loss, which are rightly cleared."""
    events = [event for event in rank.events if isinstance(event, e.Backward | e.Step)]
    return any(
        isinstance(early, e.Backward) and not held.isdisjoint(early.reached)
        for early, late in itertools.pairwise(events)
        if isinstance(late, e.Step) and late.optimizer == optimizer
    )


@KIND.should()
def parameters_train(run: Rehearsal) -> None:
    """Each trainable parameter that is used gets a gradient and is in an optimiser.

    It keeps its random initial values for the whole run. If that is meant, `requires_grad_(False)` says so and is
    faster.
    """
    steps_of(run)
    names, found = Names(run.first), []
    set_by_hand = {step.optimizer for step in steps_of(run) if step.has_gradient} - {
        step.optimizer for step in steps_of(run) if step.sources
    }
    by_hand = {name for key in set_by_hand for name in names.optimizers[key].parameters}
    # With full-precision copies of its weights, as fairseq has, an optimiser gets its gradients by hand.
    if (orphans := _in_no_optimizer(run.first)) and names.size(orphans) != names.size(by_hand):
        found.append(f"gradients reach {names.parameters(orphans)}, which no optimiser holds")
    found += _never_stepped(run.first.ranks[0], names)
    held = {name for facts in names.optimizers.values() for name in facts.parameters}
    bypassed = {name for _, call in run.first.all_of(e.Called) for name in call.first_bypassed}
    if idle := (_used(run.first) | bypassed & held) - _with_gradient(run.first) - by_hand:
        found.append(f"no gradient reaches {names.parameters(idle)}, which the forward pass uses")
    if found:
        raise Violation("; and ".join(found))


def _never_stepped(rank: Process, names: Names) -> Iterator[str]:
    """Optimisers that have a loss of their own, and take no step while another takes several."""
    stepped = {name for step in rank.of(e.Step) for name in names.optimizers[step.optimizer].parameters}
    for key, facts in names.optimizers.items():
        own = [each for each in rank.of(e.Backward) if each.reached and each.reached <= {*facts.parameters} - stepped]
        if len({each.update for each in own}) >= _FEWEST_UPDATES and not any(each.scaled for each in own):
            yield f"the backward pass at {own[0].line} is for {names.optimizer(key)}, which never steps"


@KIND.must()
def gradients_cleared(run: Rehearsal) -> None:
    """A step uses no gradient that an earlier step used, or that another optimiser's loss left. Accumulation is no
    fault, and nor is a trunk that collects the gradients of heads with optimisers of their own.

    Old gradients grow into every step, or a critic is trained to help the generator that it should oppose.
    """
    steps, names = steps_of(run), Names(run.first)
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
    used: defaultdict[str, set[int]] = defaultdict(set)
    for event in rank.events:
        if isinstance(event, e.Backward):
            latest = event
        elif isinstance(event, e.Step) and latest and latest.number in event.sources:
            used[event.optimizer].update(event.sources)
            own_reach[event.optimizer].add(reach[latest.number])
            own_lines[event.optimizer].add((reach[latest.number], latest.line))
    # Adversaries: a pass for the one goes through the other, which doesn't learn from it.
    opposed = {
        (mine, other)
        for mine, numbers in used.items()
        for number in numbers
        for other, theirs in used.items()
        if other in reach[number] and number not in theirs and number < max(theirs)
    }
    for step in rank.of(e.Step):
        for number, parameters in step.sources.items():
            backward, mine = backwards[number], step.optimizer
            for other in own_reach.keys() - {mine}:
                by_reach = reach[number] in own_reach[other] - own_reach[mine]
                by_line = (reach[number], backward.line) in own_lines[other] - own_lines[mine]
                is_shared = not set(parameters).isdisjoint(names.optimizers[other].parameters)
                is_trunk = holders.get(backward.first_used) == mine and (mine, other) not in opposed
                if (by_reach or by_line) and number in used[other] and own_lines[mine] and not (is_shared or is_trunk):
                    raise Violation(
                        f"{names.optimizer(mine)} steps at {step.line} with gradients that the backward pass at "
                        f"{backward.line} left in {names.parameters(parameters)}. That pass is for "
                        f"{names.optimizer(other)}: clear the gradients after it"
                    )


@KIND.must()
def clips_unscaled(run: Rehearsal) -> None:
    """Under a `GradScaler`, gradients are unscaled before they are clipped. Clipping that comes before the backward
    pass or after the step fails as a should.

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
    _expect_clips_in_time(run.first.ranks[0])
    if not any(backward.scaled for _, backward in run.first.all_of(e.Backward)):
        raise NotApplicable("no GradScaler scales the loss")


def _expect_clips_in_time(rank: Process) -> None:
    in_time, since_backward = set(), set()
    for event in rank.events:
        if isinstance(event, e.Clipped):
            since_backward.add(event.line)
        elif isinstance(event, e.Step):
            in_time |= since_backward
        elif isinstance(event, e.Backward):
            since_backward = set()
    # Only between steps with no skip among them: a step that a GradScaler skips isn't seen.
    times = [step.time for step in rank.of(e.Step) if step.skips == rank.of(e.Step)[-1].skips]
    for line in sorted(
        {clip.line for clip in rank.of(e.Clipped) if times and times[0] < clip.time < times[-1]} - in_time
    ):
        raise Hazard(f"the clipping at {line} never comes between a backward pass and a step, so it limits nothing")
