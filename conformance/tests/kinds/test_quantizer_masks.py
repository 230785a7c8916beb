"""Padding that gets in at one place fails the requirement for that place alone."""

import pytest

PLACES = {
    "StartsFromPadding": "mask_start",
    "AveragesPadding": "mask",
    "RevivesFromAnyVector": "mask_revival",
    "CommitsPadding": "mask_gradient",
}


@pytest.mark.parametrize("fault", PLACES)
def test_one_leak_is_one_finding(fault, verdicts):
    report = verdicts("faults:quantizer", only=["quantizer.mask*"], subjects=[fault], hints=False)[fault]
    assert [result.id for result in report if result.status == "fail"] == [f"quantizer.{PLACES[fault]}"]
