"""Hints on hooks that an adapter lacks, and on features that it has and doesn't declare."""

from audioref_conformance.kinds.codes.hints import declare_mask, declare_switch, on_unsaved_state
from audioref_conformance.kinds.codes.quantizer import projections
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Driver, warmed
from audioref_conformance.kinds.codes.quantizer.inputs import FIRST, SECOND, TwoClouds
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial

# Just over the common limit of 100 steps unused. A hint must be quick, so slower revival goes unnoticed.
_STEPS_TO_SEE_REVIVAL = 110


@KIND.hint(
    "nearest",
    "autocast",
    "straight_through",
    "commitment_gradient",
    "codebook_gradient",
    "ema_update",
    "learns_clusters",
    "init_from_data",
    "init_is_stable",
    "revives",
    "keeps_live_codes",
)
def lacks_project_in(trial: QuantizerTrial) -> str | None:
    return projections.on_project_in(warmed(trial, size=16))


@KIND.hint("output_is_code", "straight_through")
def lacks_project_out(trial: QuantizerTrial) -> str | None:
    return projections.on_project_out(warmed(trial, size=16))


@KIND.hint("resumes", "reloads")
def lacks_after_load(trial: QuantizerTrial) -> str | None:
    return on_unsaved_state(lambda: Driver(trial, data_init=True, revival=True))


@KIND.hint(undeclared="data_init")
def starts_from_data(trial: QuantizerTrial) -> str | None:
    return declare_switch("data_init", lambda on: _starts(Driver(trial.assuming(data_init="optional"), 8, 16, on)))


def _starts(quantizer: Driver) -> bool:
    """A small, far cloud chooses one or two codes, unless the codes have just been taken from it."""
    clouds = TwoClouds(quantizer, 0)
    first = quantizer.call(clouds.batch(FIRST, 256))
    if len(first.indices.unique()) < 12:
        return bool(clouds.near(first.after, FIRST).all() and not clouds.near(first.before, FIRST).any())
    # A normalising layer would spread every cloud over the codes.
    return len(quantizer.call(clouds.batch(SECOND, 256)).indices.unique()) < 8


@KIND.hint(undeclared="revival")
def revives_codes(trial: QuantizerTrial) -> str | None:
    optional = trial.assuming(revival="optional")
    return declare_switch("revival", lambda on: _revives(Driver(optional, revival=on)))


def _revives(quantizer: Driver) -> bool:
    """Most codes jump to data that has moved. Learning alone takes one or two there, and in many small steps."""
    clouds = TwoClouds(quantizer, 0)
    quantizer.train(clouds.batch(FIRST, 32))
    batch, jumped = clouds.batch(SECOND, 32), set()
    remoteness = clouds.remoteness(quantizer.codebook(), SECOND)
    for _ in range(_STEPS_TO_SEE_REVIVAL):
        quantizer.run(quantizer.laid_out(batch))
        quantizer.after_step()
        earlier, remoteness = remoteness, clouds.remoteness(quantizer.codebook(), SECOND)
        jumped.update(((earlier > 8) & (remoteness <= 2)).nonzero().flatten().tolist())
        if len(jumped) > 4:
            return True
    return False


@KIND.hint(undeclared="mask")
def takes_a_mask(trial: QuantizerTrial) -> str | None:
    return declare_mask(warmed(trial))
