"""What `log_mel` tells a user whose front end or adapter is wrong."""

from unittest import mock

import numpy as np
import pytest
import soundfile
import torch

import audioref_conformance as ac
from audioref import LogMel
from audioref_conformance.engine.difference import judge_difference
from audioref_conformance.engine.judge import judge_requirement, judge_smoke
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.trial import Trial
from audioref_conformance.kinds.signal.log_mel.faults import window_not_passed

SIZES = {"sample_rate": 22050, "n_fft": 512, "win_length": 400, "hop_length": 128, "n_mels": 40}
SLANEY = {"mel_scale": "slaney", "norm": "slaney"}


def trial_of(front_end, audio=None, **traits):
    subject = ac.log_mel(lambda *_: front_end, **SIZES | traits)
    return Trial(subject, Options("quick", audio=audio, shrink=False), supervisor=mock.Mock())


def log_mel(**options):
    return LogMel(**SIZES | options)


def rolled(samples):
    return lambda waves: log_mel()(waves.roll(-samples, -1))


def emphasised(waves):
    return log_mel()(torch.cat([waves[:, :1], waves[:, 1:] - 0.97 * waves[:, :-1]], dim=1))


def unwindowed(waves):
    return window_not_passed(*SIZES.values())(waves)


def padded_twice(waves):
    return log_mel()(torch.nn.functional.pad(waves, (192, 192)))


def centred_per_band(waves):
    return log_mel()(waves) - log_mel()(waves).mean(-1, keepdim=True)


@pytest.mark.parametrize(
    ("front_end", "traits", "words"),
    [
        (log_mel(filterbank_rate=44100, **SLANEY), {}, "Its Slaney filters are for 44.1 kHz audio, not 22.05 kHz."),
        (log_mel(f_min=80, f_max=7600, power=1), {}, "It fits f_min=80 (not 0.0), f_max=7600 (not None)."),
        (log_mel(), {"f_max": 8000}, "It fits f_max=None (not 8000)."),
        (
            log_mel(padding="hifigan", f_max=8000, power=1, **SLANEY),
            {"power": 2, "norm": None},
            "padding='hifigan' (not 'center'), f_max=8000 (not None), power=1 (not 2), norm='slaney' (not None).",
        ),
        (log_mel(), {"window": "hann_symmetric"}, "It fits window='hann' (not 'hann_symmetric')."),
        (log_mel(pad_mode="constant"), {"pad_mode": "reflect"}, "It fits pad_mode='constant' (not 'reflect')."),
        (lambda waves: log_mel()(waves)[..., :-1], {}, "It fits drops_last_frame=True (not False)."),
        (emphasised, {}, "It fits preemphasis=0.97 (not 0.0)."),
        (rolled(1), {}, "Its frames lie 1 sample too late in the audio. Its frames at the ends fit no known padding."),
        (rolled(-128), {}, "Its frames lie 128 samples too early in the audio."),
        (unwindowed, {}, "Its frames have no window, as when torch.stft isn't given one."),
        (padded_twice, {"padding": "hifigan"}, "fit a wave that is padded twice: set center=False."),
        (centred_per_band, {}, "are the bands normalised separately?"),
        (log_mel(f_min=333), {}, "No known convention fits. Check f_min and f_max"),
        (log_mel(hop_length=100), {}, "No known padding gives its 54 frames for 5383 samples. Check hop_length."),
        (log_mel(), {"log": "ln"}, "Its values are about 0.250·ln(mel) +1.0."),
        (lambda waves: -log_mel()(waves), {}, "No known convention fits."),
    ],
)
def test_a_mismatch_names_the_convention_that_fits(front_end, traits, words):
    outcome = judge_requirement(trial_of(front_end, **traits), "log_mel.matches_convention")
    assert outcome.status == "fail"
    assert words in outcome.message


def test_an_error_of_one_percent_in_one_band_is_found():
    def front_end(waves):
        return log_mel(mean=0, std=1)(waves) + 0.01 * (torch.arange(40) == 20)[:, None]

    assert judge_requirement(trial_of(front_end), "log_mel.matches_convention").status == "fail"


@pytest.mark.parametrize(
    ("front_end", "traits", "words"),
    [
        (torch.zeros(3), {}, "which can't be called"),
        (lambda waves: log_mel()(waves).mT, {}, "Transpose it"),
        (log_mel(n_mels=32), {}, "declare the trait n_mels"),
        (log_mel(), {"hop_length": 0}, "the trait hop_length must be at least 1, got 0"),
        (log_mel(), {"win_length": 513}, "the trait win_length=513 exceeds n_fft=512"),
        (log_mel(), {"f_min": 500, "f_max": 400}, "leave no band"),
        (log_mel(), {"std": 0}, "the trait std must be above 0, got 0"),
    ],
)
def test_a_wrong_adapter_is_told_what_to_change(front_end, traits, words):
    outcome = judge_smoke(trial_of(front_end, **traits))
    assert outcome.status == "error"
    assert words in outcome.message


@pytest.mark.parametrize("requirement", ["matches_convention", "finite_on_silence"])
def test_a_failure_on_a_recording_names_its_file_and_position(requirement, tmp_path):
    def nan_at_full_scale(waves):
        return log_mel()(waves.masked_fill(waves == -1, torch.nan))

    samples = np.random.default_rng(0).uniform(-0.1, 0.1, 16000 * 3)
    samples[40_000] = -1
    soundfile.write(tmp_path / "clipped.wav", samples, 16000)
    assert judge_requirement(trial_of(nan_at_full_scale), f"log_mel.{requirement}").status == "pass"
    outcome = judge_requirement(trial_of(nan_at_full_scale, tmp_path), f"log_mel.{requirement}")
    assert outcome.status == "fail"
    assert outcome.example.startswith("clipped.wav")
    assert "(2.48" in outcome.message


@pytest.mark.parametrize(
    ("front_end", "traits", "status"),
    [
        (log_mel(**SLANEY), {}, "pass"),
        (log_mel(log_base=10, floor=0.01, floor_mode="clamp", mean=0, std=0.1), {"log": "db"}, "pass"),
        (log_mel(floor=0.01, mean=0, std=1), {"log": "ln"}, "pass"),
        (log_mel(floor=1e-3, mean=0, std=1), {"log": "ln", "floor": 1e-7}, "fail"),
        (log_mel(floor=1e-7), {}, "fail"),
        (log_mel(mean=0), {}, "fail"),
        (log_mel(filterbank_rate=16000), {}, "fail"),
        (log_mel(padding="none"), {}, "fail"),
        (emphasised, {"preemphasis": 0.97}, "not_applicable"),
    ],
)
def test_diff_compares_with_log_mel_under_the_declared_convention(front_end, traits, status):
    assert judge_difference(trial_of(front_end, **traits)).status == status


@pytest.mark.parametrize(
    ("options", "status"),
    [({}, "pass"), ({"floor": 2e-5}, "fail"), ({"magnitude_eps": 1e-6, "power": 1}, "not_applicable")],
)
def test_a_declared_floor_is_judged_where_silence_reaches_it(options, status):
    trial = trial_of(log_mel(floor_mode="clamp", mean=0, std=1, **options), log="ln", floor=1e-5)
    assert judge_requirement(trial, "log_mel.floor").status == status


def test_a_front_end_is_held_to_its_own_filters():
    filters = torch.rand(80, 513, generator=torch.Generator().manual_seed(0)) ** 30

    def front_end(waves):
        spectrum = torch.stft(waves, 1024, 256, window=torch.hann_window(1024), return_complex=True)
        return torch.log(1e-5 + filters @ spectrum.abs() ** 2)

    settings = {"sample_rate": 22050, "n_fft": 1024, "win_length": 1024, "hop_length": 256, "n_mels": 80}
    for declared, status in ((filters, "pass"), (filters.T.numpy(), "pass"), (filters.roll(1, 1), "fail")):
        trial = trial_of(front_end, filters=declared, log="ln", **settings)
        assert judge_requirement(trial, "log_mel.matches_convention").status == status
    assert "needs (80, 513)" in judge_smoke(trial_of(front_end, filters=filters[:5], **settings)).message
