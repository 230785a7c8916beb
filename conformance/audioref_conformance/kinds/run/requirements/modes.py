"""Validation leaves training as it was."""

import itertools
from collections import defaultdict

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.run.several import judge_all
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Process, Rehearsal

_MOST_PAUSES = 8


@KIND.must()
def modes(run: Rehearsal) -> None:
    """Validation changes no weight, statistic or codebook, and uses no dropout. Training goes on in the modes that it
    began in. Dropout that is written to stay on, as in Tacotron's prenet, is no fault. Trained layers whose
    dropout is never on fail as a should, and so does a validation without a `DataLoader`, which only its name marks.

    The model learns from the validation set and its scores are noisy, or it trains on without dropout and with frozen
    statistics after the first validation.
    """
    names = Names(run.first)
    validations = [(rank, each) for rank in run.first.ranks for each in rank.validations]
    for rank in run.first.ranks:
        for pause in _pauses(rank):
            _expect_modes_restored(rank, pause, names)
    judge_all(validations, lambda each: _expect_pure(each[0], each[1].work, naming.loader(each[1].loader), names))
    by_hand = [(rank, work) for rank in run.first.ranks for work in rank.validations_by_hand[:_MOST_PAUSES]]
    for rank, work in by_hand:
        try:
            _expect_pure(rank, work, "data from no DataLoader", names)
        except Violation as violation:
            raise Hazard(str(violation)) from None
    for rank in run.first.ranks[:1]:
        _expect_training_mode(rank, names)
    if not (validations or by_hand):
        raise Skipped("no validation was seen: lower the script's interval, or raise --budget")


def _expect_pure(rank: Process, work: list[e.Called | e.Noise], data: str, names: Names) -> None:
    calls = [call for call in work if isinstance(call, e.Called)]
    # A buffer that only validation writes to is a meter.
    learned = {
        name
        for call in rank.training_work
        if isinstance(call, e.Called) and call.differentiable
        for name in call.changed
    }
    learned |= {name for backward in rank.of(e.Backward) for name in backward.reached}
    what = f"validation over {data}"
    changes = [(call, name) for call in calls for name in call.changed if not naming.is_power_iteration(name)]
    changes = [(call, name) for call, name in changes if name in learned or names.is_norm(name)]
    # One number that moves in any mode is likely to count calls, or to be kept for the log.
    grave = [(call, name) for call, name in changes if call.training or e.size_of(call.changed[name]) > 1]
    if grave:
        raise Violation(f"{what} {_change_in_words(grave, names)}")
    for noise in work:
        if isinstance(noise, e.Noise) and noise.is_dropout:
            awake = next((call for call in calls if call.time > noise.time and any(call.modes.values())), None)
            why = f"`{awake.module}` is in training mode" if awake else "it doesn't go by self.training"
            raise Violation(f"{what} uses dropout, at {noise.line}: {why}")
    if changes:
        raise Hazard(f"{what} {_change_in_words(changes, names)}")


def _change_in_words(changes: list[tuple[e.Called, str]], names: Names) -> str:
    call = changes[0][0]
    mode = f"`{call.module}` is in training mode" if call.training else "even in evaluation mode"
    if not call.update:
        mode += ". This validation runs before training, so the first values are taken from its data"
    changed = names.buffers([name for each, name in changes if each is call])
    return f"changes {changed}, in the call at {call.line}: {mode}"


def _pauses(rank: Process) -> list[list[e.Called]]:
    """The calls of the first few validations, and of other evaluations such as the making of samples."""
    pauses = [[call for call in each.work if isinstance(call, e.Called)] for each in rank.validations]
    others = [call for call in rank.training_work if isinstance(call, e.Called) and rank.evaluates(call)]
    by_update = [list(calls) for _, calls in itertools.groupby(others, key=lambda call: call.update)]
    return [calls for calls in pauses[:_MOST_PAUSES] + by_update[:_MOST_PAUSES] if calls]


def _training_calls(rank: Process) -> list[e.Called]:
    return [call for call in rank.training_work if isinstance(call, e.Called) and call.differentiable]


def _expect_modes_restored(rank: Process, pause: list[e.Called], names: Names) -> None:
    calls, update, what = _training_calls(rank), pause[0].update, f"after the evaluation at {pause[0].line}"
    before = _modes([call for call in calls if call.time < pause[0].time and call.update >= update - 1])
    later = [call for call in calls if call.time > pause[-1].time and call.update <= update + 1]
    after = _modes(later)
    reached = [
        {name for backward in rank.of(e.Backward) if backward.update == number for name in backward.reached}
        for number in (update - 1, update + 1)
    ]
    if reached[1] and reached[0] != reached[1]:
        return  # The script has frozen or thawed a part, and its mode may go with that.
    flipped = [name for name in before if name in after and before[name].isdisjoint(after[name])]
    # Norms alone may be frozen on purpose from some epoch on, inside a model that trains.
    whole = {name for call in later if not call.training for name in call.modes}
    whole |= {name for call in pause for name in call.modes if not names.is_norm(f"{name}.")}
    if left := [name for name in flipped if after[name] == {False} and name in whole]:
        call = next(call for call in later if left[0] in call.modes)
        part = naming.listed(map(names.module, left if call.training else [call.module]))
        raise Violation(
            f"{what}, training goes on at {call.line} with {part} in evaluation mode: nothing calls train() again"
        )
    if woken := [name for name in flipped if after[name] == {True}]:
        raise Violation(
            f"{naming.listed(map(names.module, woken))} began training in evaluation mode, and {what} "
            "a call of train() puts that in training mode"
        )


def _expect_training_mode(rank: Process, names: Names) -> None:
    """A pretrained model comes in evaluation mode, and a validation before the first step leaves one so."""
    seen, held = _modes(_training_calls(rank)), {n for each in names.optimizers.values() for n in each.parameters}
    trained = held.intersection(name for backward in rank.of(e.Backward) for name in backward.reached)
    with_dropout = {module for name in seen if "Dropout" in names.type_of(name) for module in naming.enclosing(name)}
    awake = {module for name, modes in seen.items() if True in modes for module in naming.enclosing(name)}
    for name in sorted(trained):
        for module in naming.enclosing(name):
            if module in with_dropout - awake:
                raise Hazard(f"{names.module(module)} is trained in evaluation mode, so its dropout is never on")


def _modes(calls: list[e.Called]) -> dict[str, set[bool]]:
    seen = defaultdict(set)
    for call in calls:
        for name, is_training in call.modes.items():
            seen[name].add(is_training)
    return seen
