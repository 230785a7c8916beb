"""Replacing dead codes, and only those, with sound vectors."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.oracle import distances
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver
from audioref_conformance.kinds.codes.quantizer.inputs import (
    FIRST,
    SECOND,
    TRAINING_RUN,
    VECTORS_PER_CODE,
    with_all_features,
)
from audioref_conformance.kinds.codes.quantizer.requirements.learning import targets
from audioref_conformance.kinds.codes.quantizer.traits import ENABLED, QuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, Violation, expect

# Steps of use after which a count that started at zero has passed any usual threshold, even at a decay of 0.99.
_STEADY_STEPS = 20


@KIND.must(**TRAINING_RUN, applies={"revival": ENABLED})
def revives(trial: QuantizerTrial, seed: int) -> None:
    """Codes that the data has left behind come to lie near it, and stay.

    If stale moving sums overwrite a replaced code, dead codes stay dead and the bitrate is spent on nothing.
    """
    clouds = with_all_features(trial, seed)
    arrived, finish = torch.zeros(8, dtype=torch.bool), None
    for step, call in clouds.migrate():
        earlier, remoteness = (clouds.remoteness(codebook, SECOND) for codebook in (call.before, call.after))
        # A code that wins vectors from much further off than another was replaced before the search.
        arrived |= (call.indices.bincount(minlength=8) > 0) & (earlier > earlier.min() + 4)
        for code in (arrived & (remoteness > 4)).nonzero().flatten().tolist():
            raise Violation(f"code {code} reached the data, but at step {step} is {remoteness[code]:.3g} radii from it")
        arrived |= clouds.near(call.after, SECOND)
        finish = finish or (step + 10 if arrived.all() else None)
        if step == finish:
            return
    expect(
        arrived.all(),
        f"{int((~arrived).sum())} of 8 codes never came near the data in patience={trial.traits.patience} steps",
    )


def _traded_vectors(quantizer: Driver, call: Call, steady: Tensor) -> list[int]:
    """Steady codes between which vectors changed hands, which only a replacement before the search explains."""
    latents = quantizer.geometry(quantizer.latents(call.x))
    old, new = (distances(latents, quantizer.geometry(side)).argmin(1) for side in (call.before, call.after))
    traded = (old != call.indices) & steady[old] & steady[call.indices]
    # Near ties account for a few vectors. Some code searches again after its update, and so agrees with `new`.
    if traded.sum() < VECTORS_PER_CODE or (new != call.indices).sum() < 4:
        return []
    return torch.cat([old[traded], call.indices[traded]]).unique().tolist()


@KIND.must(**TRAINING_RUN, applies={"revival": ENABLED})
def keeps_live_codes(trial: QuantizerTrial, seed: int) -> None:
    """A code in steady use is never replaced.

    Each such jump changes what an index means, and the decoder must learn it again.
    """
    clouds = with_all_features(trial, seed, size=4)
    quantizer, streaks, revived_at = clouds.quantizer, torch.zeros(4), None
    clouds.settle()
    for step in quantizer.steps():
        call = quantizer.train(clouds.batch(SECOND, 4 * VECTORS_PER_CODE * 4))
        counts, means = targets(quantizer, call)
        steady = streaks >= _STEADY_STEPS
        before, after = (quantizer.geometry(codebook) for codebook in (call.before, call.after))
        # Learning takes a code no further than its vectors' mean; a vector of the cloud lies about half a radius off.
        excess = ((after - before).norm(dim=1) - (means - before).norm(dim=2).amax(0)) / clouds.radii[SECOND]
        jumped = (steady & (excess > 0.2)).nonzero().flatten().tolist() or _traded_vectors(quantizer, call, steady)
        expect(
            not jumped,
            f"code {' or '.join(map(str, jumped))} was replaced at step {step}, though at least {VECTORS_PER_CODE} "
            f"of 512 vectors had chosen it in each of the last {_STEADY_STEPS} steps",
        )
        streaks = (streaks + 1) * (counts >= VECTORS_PER_CODE)
        revived_at = revived_at or (step if clouds.mostly_near(call.after) else None)
        if revived_at and step > 2 * revived_at + 2 * _STEADY_STEPS:  # Every code has had time to expire again.
            return


@KIND.should(applies={"revival": ENABLED})
def revives_in_bfloat16(trial: QuantizerTrial) -> None:
    """A module that revives dead codes still does after ``.bfloat16()``.

    In bfloat16, 256 + 1 is 256: ages stop there, and no code is ever old enough to replace.
    """
    steps = with_all_features(trial, 0).steps_to_revive()
    if steps is None:
        raise NotApplicable("it revives no codes in float32 either")
    clouds = with_all_features(trial, 0)
    clouds.quantizer.halve()
    expect(
        clouds.steps_to_revive(2 * steps + 50, torch.bfloat16),
        f"dead codes are replaced within {steps} steps in float32, but not within {2 * steps + 50} in bfloat16",
    )


@KIND.should(pinned=[{"when": "later"}, {"when": "from the first batch"}])
def survives_nan(trial: QuantizerTrial, when: str) -> None:
    """NaN vectors in a training batch never reach the codebook, by its start, its averages or revival.

    A GradScaler skips the optimiser's step after an overflow, but not these updates: one batch ruins the run.
    """
    clouds = with_all_features(trial, 0)
    quantizer = clouds.quantizer
    if when == "later":
        clouds.settle()
    for step in quantizer.steps(None if when == "later" and trial.traits.revival != "never" else 3):
        batch = clouds.batch(SECOND if when == "later" else FIRST, 512)
        batch[torch.arange(512) % 4 > 0] = torch.nan  # Most of them, so that a blind draw is sure to meet one.
        try:
            quantizer.train(batch)
            refused = False
        except (Exception, AdapterError):  # Refusing the batch is sound, if it leaves no trace.
            refused = True
        codebook = quantizer.codebook()
        broken = int((~codebook.isfinite().all(1)).sum())
        expect(not broken, f"after {step} step{'s' * (step > 1)} with NaN vectors, {broken} of 8 codes aren't finite")
        if refused or clouds.mostly_near(codebook):
            return
