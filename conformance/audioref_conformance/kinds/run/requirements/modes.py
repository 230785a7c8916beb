"""Validation leaves training as it was."""

from collections import defaultdict

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.run.naming import Names
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Pass, Process, Rehearsal


@KIND.must()
def modes(run: Rehearsal) -> None:
    """Validation changes no weight, statistic or codebook, and uses no dropout. Training goes on in the modes that it
    began in. Dropout that is written to stay on, as in Tacotron's prenet, is no fault.

    The model learns from the validation set and its scores are noisy, or it trains on without dropout and with frozen
    statistics after the first validation.
    """
    names = Names(run.first)
    validations = [(rank, each) for rank in run.first.ranks for each in rank.validations]
    if not validations:
        raise Skipped("no validation over a DataLoader was seen: lower the script's interval, or raise --budget")
    for rank, validation in validations:
        _expect_pure(rank, validation, names)
    for rank, validation in validations:
        _expect_modes_restored(rank, validation, names)


def _expect_pure(rank: Process, validation: Pass, names: Names) -> None:
    calls = [call for call in validation.work if isinstance(call, e.Called)]
    # A buffer that only validation writes to is a meter.
    learned = {
        name
        for call in rank.training_work
        if isinstance(call, e.Called) and call.differentiable
        for name in call.changed
    }
    learned |= {name for backward in rank.of(e.Backward) for name in backward.reached}
    what = f"validation over {naming.loader(validation.loader)}"
    for call in calls:
        changed = [name for name in call.changed if not naming.is_power_iteration(name)]
        if changed := [name for name in changed if name in learned or names.is_norm(name)]:
            mode = f"`{call.module}` is in training mode" if call.training else "even in evaluation mode"
            if not validation.began.update:
                mode += ". This validation runs before training, so the first values are taken from its data"
            raise Violation(f"{what} changes {names.buffers(changed)}, in the call at {call.line}: {mode}")
    for noise in validation.work:
        if isinstance(noise, e.Noise) and noise.is_dropout:
            in_training = next((call for call in calls if call.time > noise.time and any(call.modes.values())), None)
            why = (
                f"`{in_training.module}` is in training mode"
                if in_training
                else "it isn't given training=self.training"
            )
            raise Violation(f"{what} uses dropout, at {noise.line}: {why}")


def _expect_modes_restored(rank: Process, validation: Pass, names: Names) -> None:
    calls = [call for call in rank.training_work if isinstance(call, e.Called) and call.differentiable]
    update, began = validation.began.update, validation.began.time
    before = _modes([call for call in calls if call.time < began and call.update >= update - 1])
    later = [call for call in calls if call.time > validation.work[-1].time and call.update <= update + 1]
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
    if left := [name for name in flipped if after[name] == {False} and name in whole]:
        call = next(call for call in later if left[0] in call.modes)
        raise Violation(
            f"after validation, training goes on at {call.line} with {names.module(call.module)} in evaluation mode: "
            "nothing calls train() again"
        )
    if woken := [name for name in flipped if after[name] == {True}]:
        raise Violation(
            f"{naming.listed(map(names.module, woken))} began training in evaluation mode, and after validation "
            "a call of train() puts that in training mode"
        )


def _modes(calls: list[e.Called]) -> dict[str, set[bool]]:
    seen = defaultdict(set)
    for call in calls:
        for name, is_training in call.modes.items():
            seen[name].add(is_training)
    return seen
