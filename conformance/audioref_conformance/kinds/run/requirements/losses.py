"""Losses reach the weights, items weigh alike, and averages move once."""

import bisect
import itertools
from collections import Counter, defaultdict

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Process, Rehearsal

# Less than this is lost in the noise of a step.
_UNEVEN = 1.05


@KIND.should()
def losses_reach_weights(run: Rehearsal) -> None:
    """A loss that is computed with a gradient reaches a backward pass, and no term of the total is cut off from the
    graph.

    The term is logged and seems to work, but trains nothing. Without its commitment loss, an encoder drifts away
    from its codebook.
    """
    if run.first.updates < 2:
        raise Skipped("it takes two updates: raise --steps")
    seen = [loss for _, loss in run.first.all_of(e.LossSeen)]
    reached = {loss.what for loss in seen if loss.reached}
    lost = {loss.what: loss for loss in reversed(seen) if loss.what not in reached and loss.update < run.first.updates}
    if lost:
        first = min(lost.values(), key=lambda loss: loss.time)
        raise Violation(f"{first.what}, at {first.line}, has a gradient and never reaches a backward pass")
    _expect_accumulated(run.first.ranks[0])
    values: defaultdict[str, defaultdict[int, set[float]]] = defaultdict(lambda: defaultdict(set))
    for term in run.first.ranks[0].of(e.TermWithoutGradient):
        values[term.line][term.update].add(term.value)
    for line, by_update in values.items():
        # A constant is no loss, and nor is a term of two that take turns.
        if len(by_update) > 2 and len(set(map(frozenset, by_update.values()))) == len(by_update):
            shown = naming.listed(f"{max(each):.4g}" for each in itertools.islice(by_update.values(), 3))
            raise Violation(
                f"the sum at {line} adds a term to the loss that has no gradient, and was {shown}: it has been "
                "detached, taken with .item(), or computed under no_grad"
            )


def _expect_accumulated(rank: Process) -> None:
    """A line whose backward passes reach the same weights, of which each step uses just the last."""
    used = {number for step in rank.of(e.Step) for number in step.sources}
    fetched = [fetch.time for each in rank.epochs for fetch in each.fetches]
    rounds = defaultdict(list)
    for backward in rank.of(e.Backward):
        if 0 < backward.update < rank.updates:
            rounds[backward.line, backward.reached, backward.update].append(backward)
    wasteful = Counter(
        line
        for (line, _, _), (*earlier, last) in rounds.items()
        if earlier
        and used.intersection(each.number for each in [*earlier, last]) == {last.number}
        and any(earlier[0].time < time < last.time for time in fetched)
    )
    for line, updates in wasteful.items():
        if updates >= max(3, rank.updates - 2) and rank.of(e.Step)[-1].skips == rank.of(e.Step)[0].skips:
            raise Violation(
                f"of the batches that the backward pass at {line} accumulates, each step uses only the last: the "
                "gradients are cleared for each batch, and not once after the step"
            )


@KIND.should()
def items_weigh_alike(run: Rehearsal) -> None:
    """Under accumulation and across ranks, a masked mean doesn't weigh a short batch's tokens more.

    The update is not that of the whole batch, so results change with the number of GPUs and of accumulated batches.
    """
    by_place = defaultdict(list)
    for rank in run.first.ranks:
        for key, mean in _means_by_place(rank):
            by_place[key].append((rank.rank, mean))
    groups = [means for means in by_place.values() if len(means) > 1]
    if not groups:
        raise NotApplicable("no update joined the token means of several batches or ranks")
    within = [[each for each in means if each[0] == means[0][0]] for means in groups]
    for means in [*within, *groups]:
        (_, light), (_, heavy) = (choose(means, key=lambda each: _weight(each[1])) for choose in (min, max))
        if _weight(heavy) > _UNEVEN * _weight(light) > 0 and light.count > _UNEVEN * heavy.count:
            joined = "ranks" if len({rank for rank, _ in means}) > 1 else "accumulated batches"
            raise Violation(
                f"the mean at {heavy.line} is taken for each of the {joined} by itself, so in update "
                f"{heavy.update + 1} "
                f"each of {heavy.count:.0f} tokens weighs {_weight(heavy) / _weight(light):.2f} times "
                "as much as each of "
                f"{light.count:.0f} others. Divide their sums by the count of them all"
            )


def _weight(mean: e.MeanOfTokens) -> float:
    return abs(mean.gradient) / mean.count


def _means_by_place(rank: Process) -> list[tuple[tuple[object, ...], e.MeanOfTokens]]:
    """A line may compute several losses of one backward pass, and a scale may change from one step to the next."""
    rank.of(e.MeanOfTokens)
    found, steps, in_pass = [], 0, Counter[str]()
    for event in rank.events:
        if isinstance(event, e.MeanOfTokens):
            in_pass[event.line] += 1
            found.append(((steps, event.line, in_pass[event.line]), event))
        elif isinstance(event, e.Backward):
            in_pass.clear()
        elif isinstance(event, e.Step):
            steps += 1
    # Until the first step, a GradScaler may have skipped steps and lowered its scale.
    scaled = any(backward.scaled for backward in rank.of(e.Backward))
    return [(key, mean) for key, mean in found if key[0] or not scaled]


@KIND.should()
def once_per_update(run: Rehearsal) -> None:
    """A weight average moves once for each update, and a codebook once for each batch.

    Its decay is in effect squared or worse, so it forgets sooner than its setting says, and changes with the
    accumulation. An average that never moves stays at the untrained weights, and it is the model that is shipped.
    """
    names, rank = Names(run.first), run.first.ranks[0]
    for idle in rank.of(e.AverageIdle):
        raise Violation(f"the average of {names.module(idle.parameter.partition('.')[0])} never moves: {idle.cause}")
    if not rank.of(e.BuffersMoved) and not rank.of(e.AverageMoved):
        raise NotApplicable("no codebook or weight average was seen to move")
    _expect_codebooks_move_once(rank, names)
    for parameter, number in {(moved.parameter, moved.number) for moved in rank.of(e.AverageMoved)}:
        steps = [step.time for step in rank.of(e.Step) if parameter in names.optimizers[step.optimizer].parameters]
        times = [moved.time for moved in rank.of(e.AverageMoved) if moved.number == number]
        # The move that a step's own event finds came before that step.
        counts = [sum(early < time <= late for time in times) for early, late in itertools.pairwise(steps)]
        if len(often := [count for count in counts if count > 1]) >= 2:
            model = names.module(parameter.partition(".")[0])
            raise Violation(f"the average of {model} moves {min(often)} times from one of its steps to the next")


def _expect_codebooks_move_once(rank: Process, names: Names) -> None:
    fetched = sorted(fetch.time for each in rank.passes for fetch in each.fetches)
    by_module = defaultdict(list)
    validating = [(each.began.time, each.work[-1].time) for each in rank.passes if each.work and not each.is_training]
    for moved in rank.of(e.BuffersMoved):
        if not any(began < moved.time < ended for began, ended in validating):
            by_module[moved.module].append(moved)
    for module, moves in by_module.items():
        # A codebook that several stages share gets other vectors each time, within one forward pass.
        inputs = Counter((bisect.bisect(fetched, move.time), move.input) for move in moves)
        again = [count for count in inputs.values() if count > 1 and fetched]
        passes = len({move.backwards for move in moves})
        batches = sum(fetch.time < moves[-1].time for epoch in rank.epochs for fetch in epoch.fetches)
        if len(again) >= 2 or (batches >= 3 and passes >= 1.5 * batches):
            raise Violation(
                f"{names.module(module)} updates its buffers twice for each batch, in the call at {moves[-1].line}: "
                "run the model once, or put it in evaluation mode for one of the passes"
            )
