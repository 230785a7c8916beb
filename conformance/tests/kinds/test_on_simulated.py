"""The kinds that take tensors, on simulated devices. `audioref check --device simulated` is the long form."""

import pytest

from audioref_conformance.engine import simulated

pytestmark = pytest.mark.skipif(simulated.why_unavailable() is not None, reason="devices can't be simulated")

# One subject of each kind, since an operation takes many times as long on a simulated device.
SUBJECTS = {
    "quantizer": "vector_quantizer_ema",
    "residual_quantizer": "residual_vq_gradient",
    "codebook_search": "nearest_code_auto",
    "log_mel": "log_mel",
    "data_parallel": "data_parallel_mean_padded",
    "accumulator": "loss_accumulator",
    "window": "*",
    "shape_layer": "*",
    "stack_collater": "*",
    "pad_collater": "*",
    "crop_collater": "*",
    "audio_loss": "mel_loss",
    "noise_mixer": "*",
    "span_masker": "*",
    "padded_module": "padded_log_mel",
    "tokenizer": "finite_scalar_tokens",
}

QUANTIZERS = """
import torch

import audioref_conformance as ac
from audioref_conformance.kinds.codes.quantizer.faults.waits import NeverWaits


class Counting(NeverWaits):
    def forward(self, x):
        values, indices, loss = super().forward(x)
        self.usage += torch.nn.functional.one_hot(indices.flatten(), len(self.codes)).sum(0)
        return values, indices, loss


@ac.quantizer(layout="BTD", update="gradient", commitment=0.25)
def registered(dim, size, *_):
    module = Counting(dim, size)
    module.register_buffer("usage", torch.zeros(size))
    return {"module": module, "codebook": lambda: module.codes}


@ac.quantizer(layout="BTD", update="gradient", commitment=0.25)
def left_on_the_cpu(dim, size, *_):
    module = Counting(dim, size)
    module.usage = torch.zeros(size)
    return {"module": module, "codebook": lambda: module.codes}
"""


@pytest.mark.parametrize("kind", SUBJECTS)
def test_the_reference_passes(kind, verdicts):
    for report in verdicts(f"reference:{kind}", subjects=[SUBJECTS[kind]], device="simulated").values():
        assert [(r.id, r.finding) for r in report if r.status in ("fail", "error", "skipped")] == []
        assert all("simulated CUDA" in result.tier for result in report if result.status == "pass")


def test_a_quantiser_that_leaves_a_buffer_on_the_cpu_fails_only_there(verdicts, tmp_path):
    (tmp_path / "counting.py").write_text(QUANTIZERS)

    ids = ["quantizer.nearest", "quantizer.host_waits"]
    on_cpu, on_simulated = (verdicts(tmp_path / "counting.py", ids, device=device) for device in ("cpu", "simulated"))
    for reports, expected in [(on_cpu, ["pass", "skipped"]), (on_simulated, ["fail", "skipped"])]:
        assert [reports["registered"][id_].status for id_ in ids] == ["pass", "pass"]
        assert [reports["left_on_the_cpu"][id_].status for id_ in ids] == expected
    assert "same device" in on_cpu["left_on_the_cpu"]["quantizer.host_waits"].message
    assert "self.usage +=" in on_simulated["left_on_the_cpu"]["quantizer.nearest"].message


def test_a_meter_that_waits_is_caught(verdicts):
    (report,) = verdicts("faults:accumulator", ["*.no_device_sync"], ["CopiesToCpu"], device="simulated").values()
    assert report["accumulator.no_device_sync"].status == "fail"
