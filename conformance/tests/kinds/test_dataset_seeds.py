"""Sound datasets, under seeds whose draws make them look most like broken ones."""

from pathlib import Path

import pytest

SOUND = Path(__file__).parents[1] / "sound" / "dataset.py"


@pytest.mark.parametrize(
    ("subject", "requirement", "seed"),
    [
        pytest.param("RandomFilesWithCausalFrames", "features_aligned", 7, id="its window looks shorter"),
        pytest.param("Mixup", "worker_safe", 1, id="a mix drowns its own file in a worker"),
        pytest.param("Mixup", "right_recording", 8, id="the other file is mostly the louder"),
        pytest.param("Augmented", "keeps_pitch", 4, id="the first six items can't be traced"),
        pytest.param("Augmented", "right_recording", 7, id="few of the first items can be traced"),
    ],
)
def test_it_is_judged_and_passes(subject, requirement, seed, verdicts):
    [result] = verdicts(SOUND, [f"dataset.{requirement}"], [subject], seed=seed)[subject]
    assert result.status == "pass", result.message
