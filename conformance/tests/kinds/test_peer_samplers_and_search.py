import importlib.metadata

import pytest

EXPECTED = {
    "peers:torch": ("torch", None, {"sampler.seed_epoch_distinct"}),
    "peers:torchdata": ("torchdata", "0.11.0", {"sampler.resumes", "sampler.seed_epoch_distinct"}),
    "peers:lhotse_sampler": ("lhotse", "1.33.0", {"batch_sampler.within_budget"}),
    "peers:torchmetrics": ("torchmetrics", "1.9.0", set()),
    "peers:cdist": ("torch", None, {"codebook_search.off_origin", "codebook_search.nan_code"}),
    "peers:faiss": ("faiss-cpu", "1.16.1", {"codebook_search.off_origin"}),
}


@pytest.mark.parametrize("peer", EXPECTED)
def test_a_peer_fails_just_what_was_reproduced_without_the_suite(peer, verdicts):
    distribution, version, failures = EXPECTED[peer]
    pytest.importorskip(distribution.removesuffix("-cpu"))
    if version not in (None, importlib.metadata.version(distribution)):
        pytest.skip(f"the findings are those of {distribution} {version}")
    for report in verdicts(peer).values():
        assert {result.id for result in report if result.status in ("fail", "error")} == failures
        assert any(result.status == "pass" for result in report)


def test_the_seed_and_epoch_collision_is_shrunk(verdicts):
    (result,) = verdicts("peers:torch", only=["sampler.seed_epoch_distinct"])["distributed_sampler"]
    assert result.finding.startswith("size=20, seed=1: seed 1, epoch 1 repeats seed 2, epoch 0")
