"""The verdicts on torch.nn.DataParallel and on a chain of its four primitives, both on simulated devices."""

import pytest

from audioref_conformance.engine import simulated

pytestmark = pytest.mark.skipif(simulated.why_unavailable() is not None, reason="devices can't be simulated")

CHAIN = """
import torch
from torch.nn.parallel import gather, parallel_apply, replicate, scatter

import audioref_conformance as ac

GPUS = list(range(torch.cuda.device_count()))


@ac.data_parallel(needs_gpu=True, finds_devices=True, keywords=False)
def chain(module, devices):
    def call(*inputs):
        first, chunks = GPUS[0], scatter(inputs, GPUS)
        return gather(parallel_apply(replicate(module, GPUS)[: len(chunks)], chunks), first)

    return call
"""


def failures(report):
    assert {result.status for result in report} <= {"pass", "fail", "not_applicable"}
    return {result.id.removeprefix("data_parallel."): result.tier for result in report.failures}


def test_every_requirement_is_checked_on_torchs_wrapper(verdicts):
    report = verdicts("peers:data_parallel", device="cpu")["torch_data_parallel"]
    assert failures(report) == dict.fromkeys(["keywords", "modes", "replica_parameters"], "simulated CUDA")
    assert all(result.status != "not_applicable" for result in report)
    assert report["data_parallel.keywords"].example == "replicas=2, rows=1; wrapper(x, power=2)"
    assert report["data_parallel.default_devices"].tier == "no GPU, simulated CUDA"


def test_a_chain_that_counts_the_gpus_on_import_is_checked_with_them_and_without(verdicts, tmp_path):
    (tmp_path / "chain.py").write_text(CHAIN)
    report = verdicts(tmp_path / "chain.py", device="cpu")["chain"]
    on_simulated = dict.fromkeys(["modes", "replica_parameters"], "simulated CUDA")
    assert failures(report) == on_simulated | {"default_devices": "no GPU"}
    assert "IndexError" in report["data_parallel.default_devices"].message
