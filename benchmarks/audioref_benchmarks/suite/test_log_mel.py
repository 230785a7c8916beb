"""Log-mel features beside torchaudio and librosa. The STFT alone is the limit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor

from audioref import LogMel
from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.shared import on_cpu, peer, role_of
from audioref_benchmarks.suite.signals import speech
from audioref_conformance import Subject
from audioref_conformance.kinds.signal.log_mel.convention import Settings
from audioref_conformance.kinds.signal.log_mel.driver import settings_for

pytestmark = pytest.mark.kind("log_mel")
FrontEnd = Callable[[Tensor], Any]

RATE, N_FFT, WIN_LENGTH, HOP_LENGTH, N_MELS = SETTINGS = Settings(24_000, 2048, 1200, 300, 80)
CASES = [(1, 1), (1, 10), (1, 30), (32, 2)]  # clips, seconds


def with_audioref(device: str) -> FrontEnd:
    return LogMel(*SETTINGS)


def with_torchaudio(device: str) -> FrontEnd:
    transforms = peer("torchaudio.transforms")
    mel = transforms.MelSpectrogram(RATE, N_FFT, WIN_LENGTH, HOP_LENGTH, n_mels=N_MELS).to(device)
    return lambda waves: (torch.log(1e-5 + mel(waves)) + 4) / 4


def with_librosa(device: str) -> FrontEnd:
    """Its filters are built once, which `melspectrogram` would do at every call."""
    librosa = peer("librosa")
    filters = librosa.filters.mel(sr=RATE, n_fft=N_FFT, n_mels=N_MELS, htk=True, norm=None)
    framing = {"n_fft": N_FFT, "win_length": WIN_LENGTH, "hop_length": HOP_LENGTH, "pad_mode": "reflect"}
    return lambda waves: (np.log(1e-5 + filters @ np.abs(librosa.stft(waves.numpy(), **framing)) ** 2) + 4) / 4


def stft_alone(device: str) -> FrontEnd:
    """Of padded audio, and on the CPU in pieces that stay in the cache: one large call is slower than `LogMel`."""
    window = torch.hann_window(WIN_LENGTH, device=device)

    def transform(piece: Tensor) -> int:
        return torch.stft(piece, N_FFT, HOP_LENGTH, WIN_LENGTH, window, center=False, return_complex=True).shape[-1]

    def count_frames(padded: Tensor) -> int:
        if device == "cuda":
            return len(padded) * transform(padded)
        step = 256 * torch.get_num_threads() * HOP_LENGTH
        starts = range(0, padded.shape[1] - N_FFT + 1, step)
        return sum(transform(clip[start : start + step + N_FFT - 1]) for clip in padded for start in starts)

    return count_frames


CONTENDERS = {"audioref": with_audioref, "torchaudio": with_torchaudio, "librosa": with_librosa}


def time_case(measure: Measure, work: Callable[[], Any], clips: int, seconds: int, **row: Any) -> Any:
    labels: dict[str, Any] = {"group": "log-mel", "case": f"{clips} × {seconds} s at 24 kHz", **row}
    result = measure(work, **labels)
    measure.rate("audio seconds per second", clips * seconds)
    return result


def waves_of(measure: Measure, clips: int, seconds: int, device: str, rate: int = RATE) -> Tensor:
    return (speech(clips, seconds * rate, rate) if measure.timed else speech(min(clips, 2), rate, rate)).to(device)


@pytest.mark.beside_subjects
@pytest.mark.parametrize("contender", ["audioref", "torchaudio", pytest.param("librosa", marks=on_cpu)])
@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_features(measure: Measure, clips: int, seconds: int, contender: str, device: str) -> None:
    front_end, waves = CONTENDERS[contender](device), waves_of(measure, clips, seconds, device)
    row = {"contender": contender, "role": role_of(contender), "device": device}
    mel = time_case(measure, lambda: front_end(waves), clips, seconds, **row)
    # Every contender does the same job. Filters built in float32 account for most of the difference.
    torch.testing.assert_close(torch.as_tensor(mel).double(), LogMel(*SETTINGS)(waves.double()), atol=1e-3, rtol=0)


@pytest.mark.beside_subjects
@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_limit(measure: Measure, clips: int, seconds: int, device: str) -> None:
    count_frames, waves = stft_alone(device), waves_of(measure, clips, seconds, device)
    padded = torch.nn.functional.pad(waves, (N_FFT // 2, N_FFT // 2))
    row = {"contender": "STFT alone", "role": "limit", "device": device}
    frames = time_case(measure, lambda: count_frames(padded), clips, seconds, **row)
    assert frames == len(waves) * (1 + waves.shape[1] // HOP_LENGTH)


@pytest.mark.parametrize("contender", ["audioref", "torchaudio"])
def test_as_a_loss(measure: Measure, contender: str, device: str) -> None:
    front_end, waves = CONTENDERS[contender](device), waves_of(measure, 16, 1, device).requires_grad_()
    row = {"group": "log-mel: forward and backward", "contender": contender, "role": role_of(contender)}
    (gradient,) = time_case(
        measure, lambda: torch.autograd.grad(front_end(waves).sum(), waves), 16, 1, device=device, **row
    )
    assert gradient.isfinite().all()


@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_features_of_subject(measure: Measure, clips: int, seconds: int, device: str, subject: Subject) -> None:
    settings = settings_for(subject.kind.traits_class(**subject.traits))[0]
    front_end, waves = subject(*settings), waves_of(measure, clips, seconds, device, settings.sample_rate)
    if isinstance(front_end, torch.nn.Module):
        front_end.to(device)
    batches = [waves] if subject.traits["batched"] else list(waves)
    row = {"contender": subject.name, "role": "subject", "device": device}
    if settings != SETTINGS:
        row["case"] = f"{clips} × {seconds} s at its own {settings}"
    mels = time_case(measure, lambda: [front_end(batch) for batch in batches], clips, seconds, **row)
    assert settings.n_mels in np.shape(mels[0]), f"its output has shape {np.shape(mels[0])}"
