from importlib.metadata import version

import pytest


@pytest.fixture
def failures(verdicts):
    def check(peer):
        reports = verdicts(f"peers:{peer}", shrink=False, hints=False)
        assert all(sum(result.status == "pass" for result in report) >= 4 for report in reports.values())
        return {
            name: {result.id.partition(".")[2] for result in report if result.status in ("fail", "error")}
            for name, report in reports.items()
        }

    return check


def test_padding_leaks_through_the_convolutions_of_torchaudios_conformer(failures):
    pytest.importorskip("torchaudio")
    assert failures("torchaudio_models") == {
        "conformer": {"ignores_padding", "no_gradient_to_padding", "statistics_ignore_padding"},
        "wav2vec2_layer_norm": set(),
    }


def test_torchaudios_augmentation_knows_nothing_of_lengths_or_silence(failures):
    pytest.importorskip("torchaudio")
    assert failures("torchaudio_augmentation") == {
        "add_noise": {"finite_on_silence", "takes_any_noise"},
        "time_masking": {"reaches_last_frame", "short_items_masked", "rows_differ"},
        "time_masking_iid": {"reaches_last_frame", "short_items_masked"},
        "frequency_masking_iid": set(),
    }


def test_four_designs_of_vector_quantize_pytorch_pass_as_tokenisers(failures):
    pytest.importorskip("vector_quantize_pytorch")
    if version("vector-quantize-pytorch") != "1.34.1":
        pytest.skip("the verdicts are those of vector-quantize-pytorch 1.34.1")
    assert failures("vector_quantize_pytorch_tokens") == {
        name: set() for name in ("fsq", "lfq", "grouped", "multi_head")
    }
