"""What the probes found, on copies of the process."""

from audioref_conformance.kinds.run.contract import KIND
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Rehearsal


def _expect_held(run: Rehearsal, claim: str, unless: str) -> None:
    probes = [probe for _, probe in run.first.all_of(e.Probed) if probe.claim == claim]
    if findings := [probe.finding for probe in probes if probe.holds is False]:
        raise Violation("\n".join(dict.fromkeys(findings)))
    if run.settings.device == "cuda":
        raise Skipped(
            "probes work on a forked copy of the process, which real GPUs don't allow: leave out --device cuda"
        )
    if not any(probe.holds for probe in probes):
        if run.first.updates < 2 or not run.first.ranks[0].epochs:
            raise Skipped("it takes two updates on the batches of a DataLoader")
        raise Skipped(probes[-1].finding if probes else unless)


@KIND.must()
def rows_independent(run: Rehearsal) -> None:
    """In evaluation, a row's output doesn't depend on the other rows. Critics and losses are not judged.

    Scores change with the batch size, and a model that is served one item at a time gives other results than were
    measured.
    """
    _expect_held(
        run, "rows_independent", "no module was found that gives a row for each item: use batches of two or more"
    )


@KIND.must()
def ignores_padding(run: Rehearsal) -> None:
    """Where a module gets lengths or a mask, more padding of the run's own sort doesn't change the real frames.

    An item's output depends on the longest item of its batch, so a model that is served unpadded meets inputs that
    it was never trained on.
    """
    _expect_held(run, "ignores_padding", "no module was seen to get lengths or a mask, with items of different lengths")


@KIND.should()
def survives_silence(run: Rehearsal) -> None:
    """With one item of the batch silent, or without labels, the loss and its gradient stay finite.

    The first crop that falls in a pause turns the weights into NaN, perhaps days into the run.
    """
    _expect_held(run, "survives_silence", "the batch holds no waves and no padded labels")
