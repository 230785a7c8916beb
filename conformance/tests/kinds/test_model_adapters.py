"""Adapters whose output isn't what they declare, and subjects that only look wrong."""

import pytest

TARGET = """
import os
import torch
import audioref_conformance as ac

@ac.padded_module(layout="BDT", width=5)
def transposed():
    return lambda x, lengths: x.mT

@ac.padded_module(layout="BDT", width=5)
def relative_lengths():
    return lambda x, lengths: (x, lengths / (x.shape[-1] + 1))

@ac.padded_module(layout="BDT", width=5)
def takes_time_first():
    layer = torch.nn.Linear(5, 3)
    return lambda x, lengths: layer(x)

@ac.tokenizer(layout="BT")
def takes_a_channel():
    module = torch.nn.Conv1d(1, 1, 1)
    return {"module": module, "encode": lambda x: module(x).long(), "decode": lambda tokens: tokens.float()}

@ac.padded_module(layout="BTD", width=5)
def returns_its_state_too():
    return lambda x, lengths: (x, lengths, None)

@ac.tokenizer(layout="BTD", width=5, size=16)
def drowned_by_its_bias():
    module = torch.nn.Linear(5, 4)
    torch.nn.init.constant_(module.bias, 1e4)
    module.register_buffer("codes", torch.zeros(16, 4))
    encode = lambda x: (module(x.tanh()) @ module.codes.T).argmax(-1)
    return {"module": module, "encode": encode, "decode": lambda tokens: module.codes[tokens]}

@ac.padded_module()
def attends_to_every_sample():
    def forward(x, lengths):
        if x.shape[1] > 4000:
            os._exit(137)  # As when memory runs out.
        return x[..., None]
    return forward

@ac.padded_module(layout="BTD", width=5)
def streams_without_a_state():
    forward = lambda x, lengths: x
    forward.stream = lambda chunk, state: chunk
    return forward

@ac.audio_loss()
def divides_by_silence():
    return lambda estimate, target: ((estimate - target).square().sum(1) / target.square().sum(1)).mean()

@ac.audio_loss()
def unreduced():
    return lambda estimate, target: (estimate - target).abs().mean(1)

@ac.noise_mixer()
def with_channel(speech, noise, snr_db):
    return (speech + noise)[None]

@ac.span_masker(width=5)
def time_first(x, lengths):
    return x.mT

@ac.tokenizer(layout="BDT", width=5)
def decodes_time_first():
    return {"module": torch.nn.Identity(), "encode": lambda x: x.long(), "decode": lambda tokens: tokens.float().mT}

@ac.tokenizer(layout="BDT", width=5)
def float_tokens():
    return {"module": torch.nn.Identity(), "encode": torch.round, "decode": torch.clone}

@ac.noise_mixer()
def draws_white_noise(speech, noise, snr_db):
    return speech + torch.randn_like(speech) * speech.std() * 10 ** (-snr_db / 20)

@ac.span_masker(width=5)
def fills_with_one_mean(x, lengths):
    return torch.where(torch.rand_like(x[:, :1]) < 0.3, x.mean(), x)
"""


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    path = tmp_path_factory.mktemp("adapters") / "model_adapters.py"
    path.write_text(TARGET, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("transposed", ["(3, 5, 144)", "(3, 144, 5)", "output_time_axis=1"]),
        ("relative_lengths", ["neither whole lengths (B,) nor a mask"]),
        ("takes_time_first", ["(2, 5, 48)", "(2, 48, 5)", "declare layout='BTD'"]),
        ("takes_a_channel", ["(2, 7680)", "(2, 1, 7680)", "declare layout='BDT', width=1"]),
        ("unreduced", ["(2, 16000)", "(2,)"]),
        ("with_channel", ["(32000,)", "(1, 32000)"]),
        ("time_first", ["(4, 5, 128)", "(4, 128, 5)"]),
        ("decodes_time_first", ["(2, 5, 48)", "(2, 48, 5)"]),
        ("float_tokens", ["no integer tensor"]),
    ],
)
def test_malformed_output_is_an_adapter_error(subject, words, target, verdicts):
    results = [r for r in verdicts(target, subjects=[subject], hints=False)[subject] if r.status != "not_applicable"]
    assert {result.status for result in results} == {"error"}
    assert all(word in results[0].message for word in words), results[0].message


@pytest.mark.parametrize(
    ("subject", "requirement"),
    [
        ("returns_its_state_too", "padded_module.lengths_match"),
        ("attends_to_every_sample", "padded_module.ignores_padding"),
        ("draws_white_noise", "noise_mixer.snr"),
        ("fills_with_one_mean", "span_masker.rest_untouched"),
    ],
)
def test_a_subjects_own_noise_constant_size_or_extra_output_is_no_fault(subject, requirement, target, verdicts):
    assert verdicts(target, only=[requirement], subjects=[subject])[subject][requirement].status == "pass"


def test_an_untrained_codec_is_brought_to_tell_inputs_apart(target, verdicts):
    report = verdicts(target, only=["tokenizer.reloads"], subjects=["drowned_by_its_bias"])["drowned_by_its_bias"]
    assert report["tokenizer.reloads"].status == "pass"


@pytest.mark.parametrize(
    ("subject", "requirement", "words"),
    [
        ("streams_without_a_state", "padded_module.streams", "not (y, state)"),
        ("divides_by_silence", "audio_loss.finite_on_silence", "the loss is inf"),
    ],
)
def test_a_true_fault_is_named_and_gets_no_hint_that_would_hide_it(subject, requirement, words, target, verdicts):
    result = verdicts(target, only=[requirement], subjects=[subject])[subject][requirement]
    assert (result.status, words in result.message, result.hint) == ("fail", True, "")
