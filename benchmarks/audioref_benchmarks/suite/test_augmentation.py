"""Mixing noise and masking spans, beside torchaudio."""

import functools
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor

import audioref
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import count_on_simulated_gpu, on_cpu, peer, role_of
from audioref_benchmarks.suite.signals import speech
from audioref_conformance import Subject

RATE, SECONDS, SNR_DB = 16_000, 4, 10.0


def speech_and_noise(clips: int, device: str) -> tuple[Tensor, Tensor]:
    """Each (n,) for one clip, as in a dataset; else (clips, n)."""
    clean = speech(clips, SECONDS * RATE, RATE).squeeze(0)
    return clean.to(device), torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)).to(device)


def mixing(contender: str, clips: int, device: str) -> Callable[[], Tensor]:
    clean, noise = speech_and_noise(clips, device)
    if contender == "audioref":
        return functools.partial(audioref.mix_at_snr, clean, noise, SNR_DB)
    snr = torch.full(clean.shape[:-1], SNR_DB, device=device)
    return functools.partial(peer("torchaudio.functional").add_noise, clean, noise, snr)


def mixing_labels(clips: int) -> dict[str, Any]:
    return {"group": "mixing noise at a given SNR", "case": f"{clips} × {SECONDS} s at 16 kHz"}


@pytest.mark.kind("noise_mixer")
@pytest.mark.parametrize("contender", ["audioref", "torchaudio"])
@pytest.mark.parametrize("clips", [pytest.param(1, marks=[on_cpu, pytest.mark.beside_subjects]), 32])
def test_mixing(measure: Measure, clips: int, device: str, contender: str) -> None:
    made = clips if measure.timed else min(clips, 2)
    prepare = functools.partial(mixing, contender, made)
    mixture = measure(
        prepare(device), contender=contender, role=role_of(contender), device=device, **mixing_labels(clips)
    )
    clean = speech_and_noise(made, device)[0]
    snr = 20 * (clean.norm(dim=-1) / (mixture - clean).norm(dim=-1)).log10()
    assert (snr - SNR_DB).abs().max() < 0.01
    count_on_simulated_gpu(measure, prepare)


@pytest.mark.kind("noise_mixer")
def test_mixing_of_subject(measure: Measure, subject: Subject) -> None:
    clean, noise = speech_and_noise(1, "cpu")
    work = functools.partial(subject, clean, noise, SNR_DB)
    assert measure(work, contender=subject.name, role="subject", **mixing_labels(1)) is not None


def mels_and_lengths(bands: int, device: str) -> tuple[Tensor, Tensor]:
    mels = torch.rand(32, bands, 800, generator=torch.Generator().manual_seed(0)) + 1
    return mels.to(device), torch.linspace(200, 800, 32).long().to(device)


def masking(contender: str, device: str) -> Callable[[], Tensor]:
    """Two spans of up to 40 frames in each item. torchaudio takes no lengths, so its spans may land in padding."""
    mels, lengths = mels_and_lengths(80, device)
    if contender == "audioref":
        return functools.partial(audioref.mask_spans, mels, lengths)
    mask = peer("torchaudio.transforms").TimeMasking(40, iid_masks=True)
    return lambda: mask(mask(mels[:, None]))[:, 0]


def masking_labels(bands: int, device: str) -> dict[str, Any]:
    return {"group": "masking spans of frames", "case": f"32 × {bands} bands × 800 frames", "device": device}


@pytest.mark.kind("span_masker")
@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", ["audioref", "torchaudio"])
def test_masking(measure: Measure, device: str, contender: str) -> None:
    prepare = functools.partial(masking, contender)
    masked = measure(prepare(device), contender=contender, role=role_of(contender), **masking_labels(80, device))
    assert 0 < (masked == 0).double().mean() <= 80 / 800
    count_on_simulated_gpu(measure, prepare)


@pytest.mark.kind("span_masker")
def test_masking_of_subject(measure: Measure, device: str, subject: Subject) -> None:
    bands = subject.traits["width"]
    work = functools.partial(subject, *mels_and_lengths(bands, device))
    assert measure(work, contender=subject.name, role="subject", **masking_labels(bands, device)) is not None
