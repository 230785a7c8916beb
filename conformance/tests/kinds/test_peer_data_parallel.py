"""The verdicts on torch.nn.DataParallel."""

import pytest
import torch

ON_FAKE_GPUS = ("data_parallel.placement", "data_parallel.keywords")


@pytest.mark.skipif(torch.cuda.is_available(), reason="describes a machine without a GPU")
def test_torchs_wrapper_is_judged_only_on_fake_gpus(verdicts):
    report = verdicts("peers:data_parallel")["torch_data_parallel"]
    for result in report:
        if result.id not in ON_FAKE_GPUS:
            assert result.status == "skipped"
            assert "needs real GPUs" in result.message
    placement, keywords = (report[id_] for id_ in ON_FAKE_GPUS)
    if placement.status == "skipped":
        pytest.skip(placement.message)
    assert (placement.status, placement.tier) == ("pass", "fake CUDA")
    assert (keywords.status, keywords.tier, keywords.example) == ("fail", "fake CUDA", "replicas=2, rows=1")
