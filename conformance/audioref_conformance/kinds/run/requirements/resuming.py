"""A resumed run has the state that the unbroken one had. State is compared, so the script needs no seed."""

import itertools
import math

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.restart import Restart, restarts
from audioref_conformance.kinds.run.streams import judge_each
from audioref_conformance.kinds.toolkit import Chart, Skipped, Violation, brief
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Pass, Process, Rehearsal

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
def resumes_weights(run: Rehearsal) -> None:
    """On every rank the resumed run has the weights that the unbroken one had at that checkpoint, with its learned
    buffers and its weight averages.

    Each restart silently throws away part of what was learned, such as a critic, a codebook or the average that is
    shipped.
    """
    names = Names(run.first)
    for restart in restarts(run):
        present = {d for state in restart.first_states for d in (*state.parameters, *state.buffers.values())}
        if lost := _lost_parameters(restart, present):
            raise Violation(f"{restart.words}, {names.parameters(lost)} doesn't have the weights that it had then")
        if lost := _lost_buffers(restart, present):
            raise Violation(f"{restart.words}, {names.buffers(lost)} doesn't have the values that it had learned")
        if lost := _lost_averages(restart):
            raise Violation(
                f"{restart.words}, the average that the script keeps of {names.parameters(lost)} is not restored"
            )


def _lost_parameters(restart: Restart, present: set[int]) -> list[str]:
    lost = []
    for now in restart.first_weights:
        versions = restart.weights_then(now.optimizer)
        listed = [list(each.parameters.items()) for each in versions]
        for digest, *then in zip(now.parameters.values(), *listed, strict=False):
            # The first forward pass may have changed it already, as it does a codebook that is a parameter.
            if then and not any(old == digest or old in present for _, old in then):
                lost.append(then[0][0])
    return lost


def _lost_buffers(restart: Restart, present: set[int]) -> list[str]:
    calls = [call for call in restart.unbroken.of(e.Called) if call.update < restart.checkpoint.update]
    learned = dict.fromkeys(name for call in calls if call.differentiable for name in call.changed)
    then = restart.states_then()
    versions = {name: {state.buffers[name] for state in then if name in state.buffers} for name in learned}
    return [
        name for name, digests in versions.items() if digests and restart.first_states and digests.isdisjoint(present)
    ]


def _lost_averages(restart: Restart) -> list[str]:
    saved = [save.event.state for save in restart.checkpoint.saves if save.process is restart.unbroken]
    later = [state for state in restart.unbroken.of(e.State) if saved and state.time > saved[-1].time]
    still_there = next((state.averages for state in later if state.averages is not None), None)
    if not (still_there and restart.first_states):
        return []
    # A copy of the weights as they once were is no average.
    copies = {digest for weights in restart.unbroken.of(e.Weights) for digest in weights.parameters.values()}
    averages = [each for each in still_there & (saved[-1].averages or frozenset()) if each[2] not in copies]
    # By device, so that the loaded checkpoint's own tensors on the CPU don't count for an average on the GPU.
    devices = {"cuda"} & {device for _, device, _ in averages} or {"cpu"}
    present = {
        digest for state in restart.first_states for _, device, digest in state.averages or () if device in devices
    }
    return sorted({name for name, device, digest in averages if device in devices and digest not in present})


@KIND.must()
def resumes_optimizers(run: Rehearsal) -> None:
    """On every rank the resumed run has the optimisers' state and the loss scale that the unbroken one had.

    Adam's moments start from nothing at the full rate, so each restart gives the model a jolt that can undo hours of
    training.
    """
    names = Names(run.first)

    def judge(restart: Restart) -> None:
        pairs = [(now, then) for now in restart.first_weights if (then := restart.weights_then(now.optimizer))]
        if not pairs:
            raise Skipped("no optimiser of the first launch stepped in the second")
        for now, then in pairs:
            if not any(old.state.items() <= now.state.items() for old in then):
                differing = {key.partition(".")[2] for key, _ in then[0].state.items() - now.state.items()}
                state = "has other values" if now.state else "has no state"
                found = f"{restart.words}, {names.optimizer(now.optimizer)} {state}"
                raise Violation(f"{found}: its {naming.listed(sorted(differing))} are not restored")
        then_scales = {state.scales for state in restart.states_then() if state.scales}
        now_scales = [state.scales for state in restart.first_states if state.scales]
        if then_scales and now_scales and then_scales.isdisjoint(now_scales):
            (old, old_steps), (new, new_steps) = max(then_scales)[0], now_scales[0][0]
            raise Violation(
                f"{restart.words}, the GradScaler is not restored: it has a scale of {new:,.0f} and "
                f"{new_steps} good steps, "
                f"and had {old:,.0f} and {old_steps}"
            )

    judge_each(restarts(run), judge)


@KIND.must()
def resumes_schedule(run: Rehearsal) -> None:
    """On every rank the resumed run steps at the rates of the unbroken one, from the checkpoint on.

    Each restart begins the warm-up again or shifts the decay, so a run that is often preempted follows another
    schedule.
    """
    names = Names(run.first)
    judge_each(restarts(run), lambda restart: _expect_same_rates(restart, names))


def _expect_same_rates(restart: Restart, names: Names) -> None:
    compared = False
    for key in dict.fromkeys(step.optimizer for step in restart.resumed.of(e.Step)):
        done = restart.steps_at_checkpoint(key)
        whole = [step for step in restart.unbroken.of(e.Step) if step.optimizer == key]
        resumed = [step for step in restart.resumed.of(e.Step) if step.optimizer == key]
        # A schedule may go on through steps that a GradScaler skips, and the two launches needn't skip the same.
        expected = [step for step in whole[done:] if step.skips == whole[done - 1].skips] if done else []
        if not (done and expected and (resumed := [step for step in resumed if not step.skips])):
            continue
        compared = True
        # A rate by the epoch goes with the epoch that the script takes up, which run.resumes_data judges.
        by_epoch = _changes_only_between_epochs(restart.unbroken, whole) and not _is_at_next_epoch(restart)
        takes_turns = len(whole) < restart.unbroken.updates or len(resumed) < restart.resumed.updates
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
        raise Skipped("no step followed the checkpoint in both launches before a GradScaler skipped one")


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


def _next_batch(rank: Process, after: float) -> tuple[Pass, int] | None:
    """The last batch that is fetched before the first backward pass after that time, as its pass and its
    place there.
    """
    backward = next((each for each in rank.of(e.Backward) if each.time > after), None)
    places = [
        (f.time, each, n)
        for each in rank.epochs
        for n, f in enumerate(each.fetches)
        if backward and f.time < backward.time
    ]
    return max(places, key=lambda place: place[0])[1:] if places else None


def _time_of_checkpoint(restart: Restart) -> float:
    """On this rank: that of the last step before it."""
    steps = restart.unbroken.of(e.Step)
    return max(step.time for step in steps if step.number <= (restart.steps_at_checkpoint(step.optimizer) or 0))


def _batch_at(place: tuple[Pass, int]) -> tuple[int, ...]:
    fetch = place[0].fetches[place[1]]
    return fetch.indices or fetch.rows


def _repeated_epoch(restart: Restart, got: Pass) -> int | None:
    """The epoch before the checkpoint whose batches the resumed run begins with, if it had an order of its own."""
    time, first = _time_of_checkpoint(restart), [fetch.indices or fetch.rows for fetch in got.fetches]
    epochs = [each for each in restart.unbroken.epochs if each.loader.line == got.loader.line]
    alike = [
        n
        for n, each in enumerate(epochs)
        if [f.indices or f.rows for f in each.fetches[: len(first)]] == first[: len(each.fetches)]
    ]
    return max((number for number in alike if epochs[number].began.time < time), default=None)


def _is_at_next_epoch(restart: Restart) -> bool:
    """Whether the checkpoint was written after an epoch had ended, and the resumed run doesn't take that up again."""
    time, saved = _time_of_checkpoint(restart), restart.checkpoint.saves[0]
    last = [each for each in saved.process.epochs if each.began.time < saved.event.time][-1:]
    got = _next_batch(restart.resumed, 0)
    if not (last and last[0].ended and last[0].ended.time < saved.event.time and got):
        return False
    wanted = _next_batch(restart.unbroken, time)
    return wanted is not None and _batch_at(got) == _batch_at(wanted)


@KIND.should()
def resumes_data(run: Rehearsal) -> None:
    """The resumed run goes on with the next batch. After a whole epoch, a new random order will do.

    After each restart some items are trained on twice and others wait, and a run that is often preempted never sees
    the end of its data.
    """
    judge_each(restarts(run), _expect_next_batch)


def _expect_next_batch(restart: Restart) -> None:
    wanted, got = _next_batch(restart.unbroken, _time_of_checkpoint(restart)), _next_batch(restart.resumed, 0)
    if not (wanted and got):
        raise Skipped("no batch of a DataLoader was trained on after the checkpoint, in one launch or the other")
    # A trainer that reads ahead holds fewer batches at the end of a pass, which the rehearsal's cut has moved.
    ahead = (_next_batch(restart.unbroken, 0) or wanted)[1]
    if _batch_at(wanted) in [_batch_at((got[0], place)) for place in range(max(0, got[1] - ahead), got[1] + 1)]:
        return
    time = _time_of_checkpoint(restart)
    earlier = [
        each for each in restart.unbroken.epochs if each.began.time < time and each.loader.line == got[0].loader.line
    ]
    at_boundary = wanted[0] not in earlier
    cut_off = earlier[-1].order.batches[len(earlier[-1].fetches) :] if earlier and earlier[-1].order else []
    if at_boundary and _batch_at(got) in cut_off[:3]:
        return  # It goes on in the part of the epoch that the rehearsal had cut off.
    what = f"{restart.words}, {naming.loader(got[0].loader)}"
    if (repeated := _repeated_epoch(restart, got[0])) is not None:
        done = (
            "had finished"
            if at_boundary or repeated < len(earlier) - 1
            else f"was {naming.count(wanted[1], 'batch')} into"
        )
        raise Violation(f"{what} repeats epoch {repeated} from its first batch, which the unbroken run {done}")
    if not got[0].fetches[0].indices:
        raise Skipped("the batches of a stream with random crops can't be told apart")
    if not at_boundary:
        raise Violation(
            f"{what} gives the items {brief(list(_batch_at(got)))}. The unbroken run went on in its epoch, with "
            f"{brief(list(_batch_at(wanted)))}"
        )
