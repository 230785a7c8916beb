"""The ranks hold one model between them."""

from collections import defaultdict
from collections.abc import Iterator

from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.naming import Names, is_power_iteration
from audioref_conformance.kinds.run.restart import NO_CHECKPOINT
from audioref_conformance.kinds.run.several import judge_each
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Process, Rehearsal


def several_ranks(run: Rehearsal) -> list[Process]:
    if len(run.first.ranks) < 2:
        raise Skipped("the script trained in one process: rehearse the command that starts it on several GPUs")
    return run.first.ranks


@KIND.must()
def ranks_agree(run: Rehearsal) -> None:
    """Replicated parameters are equal on all ranks after each step, or after each averaging of local SGD. A head that
    gets every rank's items, as in Partial FC, may hold other classes on each.

    Each rank trains a model of its own on its share of the data, and the checkpoint holds only one of them.
    """
    first, *others = several_ranks(run)
    judge_each(others, lambda other: _expect_same_weights(first, other))


def _expect_same_weights(first: Process, rank: Process) -> None:
    theirs = {(weights.optimizer, weights.steps): weights for weights in rank.of(e.Weights)}
    apart: dict[str, e.Weights] = {}  # Where each parameter first differs.
    compared, excused = False, _given_the_same_input(first, rank)
    for earlier, own in _consecutive_weights(first):
        if _is_in_step(own, first.launch) and (other := theirs.get((own.optimizer, own.steps))):
            equal = _equal_by_name(own, other)
            compared = compared or bool(equal)
            rejoined = [name for name in apart if equal.get(name) and name not in excused]
            if rejoined and _values_summed(first, earlier, own) >= Names(first.launch).size(rejoined):
                excused.update(rejoined)
            apart = {name: own for name, is_equal in equal.items() if not is_equal} | apart
    if apart := {name: weights for name, weights in apart.items() if name not in excused}:
        earliest, which = min(apart.values(), key=lambda weights: weights.time), Names(first.launch).parameters(apart)
        found = f"from update {earliest.steps} on, ranks 0 and {rank.rank} have different weights in {which}"
        since = {each.line for each in first.of(e.Collective) if each.time > earliest.time}
        for averaging in first.of(e.AveragesWeights):
            if averaging.line not in since:
                doubt = Skipped if averaging.in_use else Hazard
                raise doubt(f"{found}. That is sound if {averaging.line} averages them later: shorten its period")
        raise Violation(f"{found}. {_why_apart(first, theirs, earliest, list(apart))}")
    if not compared:
        if any(weights.sharded for weights in first.of(e.Weights)):
            raise NotApplicable("the parameters are sharded")
        raise Skipped("no two ranks completed a step of the same optimiser")


def _consecutive_weights(rank: Process) -> Iterator[tuple[e.Weights, e.Weights]]:
    """Of one optimiser."""
    latest: dict[str, e.Weights] = {}
    for weights in rank.of(e.Weights):
        if weights.steps:
            yield latest.get(weights.optimizer, weights), weights
        latest[weights.optimizer] = weights


def _is_in_step(weights: e.Weights, launch: Launch) -> bool:
    """Where ranks may take unequal numbers of steps, their counts mean the same only until one has run out."""
    if not launch.allows_uneven_ranks:
        return True
    return all(weights.update < each.began.update for rank in launch.ranks for each in rank.epochs[1:2])


def _given_the_same_input(one: Process, other: Process) -> set[str]:
    """Such parameters could only agree, unless each rank computes another part of the output with its own."""
    ours, theirs = (
        {(each.update, each.parameters, each.input) for each in p.of(e.WeightApplied)} for p in (one, other)
    )
    return {name for _, names, _ in ours & theirs for name in names}


def _values_summed(rank: Process, earlier: e.Event, later: e.Event) -> int:
    """Over the ranks, outside backward passes. A mere copy of rank 0's weights throws the others' work away."""
    backwards = {backward.line for backward in rank.of(e.Backward)}
    between = [each for each in rank.of(e.Collective) if earlier.time < each.time < later.time]
    return sum(each.values for each in between if each.name != "broadcast" and each.line not in backwards)


def _equal_by_name(own: e.Weights, other: e.Weights) -> dict[str, bool]:
    """For the parameters that both ranks hold whole. They may hold one model in variables of different names."""
    pairs = zip(own.parameters.items(), other.parameters.items(), strict=False)
    return {
        name: digest == other_digest
        for (name, digest), (other_name, other_digest) in pairs
        if name.partition(".")[2] == other_name.partition(".")[2] and name not in own.sharded
    }


def _why_apart(rank: Process, others: dict[tuple[str, int], e.Weights], own: e.Weights, differing: list[str]) -> str:
    differing = [name for name in differing if name in own.parameters]
    start = next(weights for weights in rank.of(e.Weights) if weights.optimizer == own.optimizer)
    other_start = others.get((own.optimizer, start.steps), start)
    if not {start.parameters.get(name) for name in differing} <= set(other_start.parameters.values()):
        return "They differed from the start: nothing has broadcast them, as DistributedDataParallel would."
    backward = next((each for each in rank.of(e.Backward) if differing[0] in each.reached), None)
    where = f" in the backward pass at {backward.line}" if backward else ""
    return (
        f"They began equal, so their gradients were not averaged{where}. That happens where the forward pass bypasses "
        "DistributedDataParallel, as through `.module`, or where two backward passes follow one forward pass."
    )


@KIND.should()
def buffers_agree(run: Rehearsal) -> None:
    """Codebooks and other learned buffers take every rank's data into account. Plain batch norm is excused.

    DistributedDataParallel copies rank 0's buffers to the others at each step, so they learn from its data alone.
    """
    ranks, names = several_ranks(run), Names(run.first)
    histories = [_buffer_history(rank) for rank in ranks]
    learned = [name for name in histories[0] if not (names.is_norm(name) or is_power_iteration(name))]
    if not learned:
        raise NotApplicable("no buffer changed in training, but for the statistics of norms")
    kept = {digest for state in ranks[0].of(e.State) for digest in state.buffers.values()}
    apart = []
    for name in learned:
        own = histories[0][name]
        others = [history.get(name, {}) for history in histories[1:]]
        differing = [update for update in own if any(other.get(update, own[update]) != own[update] for other in others)]
        # What the script merges afterwards doesn't come into the next round as it was.
        if sum(own[update] in kept for update in differing) >= 2:
            apart.append(name)
    if apart:
        raise Violation(f"each rank updates {names.buffers(apart)} from its own batch alone, and nothing merges them")


def _buffer_history(rank: Process) -> dict[str, dict[int, int]]:
    """Each buffer's digest after the last call that changed it in each update."""
    history: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for call in rank.training_work:
        if isinstance(call, e.Called) and call.update < rank.updates:
            for name, digest in call.changed.items():
                history[name][call.update] = digest
    # What only counts or logs belongs to no call that gives a gradient.
    learned = {name for call in rank.of(e.Called) if call.differentiable for name in call.changed}
    return {name: digests for name, digests in history.items() if name in learned}


@KIND.must()
def one_writer(run: Rehearsal) -> None:
    """No two ranks write one checkpoint file.

    Their writes interleave, and now and then the only checkpoint can't be read.
    """
    several_ranks(run)
    if not run.first.checkpoints:
        raise Skipped(NO_CHECKPOINT)
    for checkpoint in run.first.checkpoints:
        writers = defaultdict(set)
        for save in checkpoint.saves:
            writers[save.event.path].add(save.process.rank)
            if len(ranks := sorted(writers[save.event.path])) > 1:
                path = save.event.path.replace(str(run.workspace.out), "{out}")
                raise Violation(f"ranks {ranks[0]} and {ranks[1]} both write {path}, at {save.event.line}")
