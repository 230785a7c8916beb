"""Log-mel features beside torchaudio and librosa. The STFT alone is the limit."""

import numpy as np
import pytest
import torch

from audioref import LogMel
from audioref_conformance.kinds.log_mel.convention import Settings

RATE, N_FFT, WIN_LENGTH, HOP_LENGTH, N_MELS = SETTINGS = Settings(24_000, 2048, 1200, 300, 80)
CASES = [(1, 1), (1, 10), (1, 30), (32, 2)]  # clips, seconds


def with_audioref(device):
    return LogMel(*SETTINGS)


def with_torchaudio(device):
    transforms = pytest.importorskip("torchaudio.transforms")
    mel = transforms.MelSpectrogram(RATE, N_FFT, WIN_LENGTH, HOP_LENGTH, n_mels=N_MELS).to(device)
    return lambda waves: (torch.log(1e-5 + mel(waves)) + 4) / 4


def with_librosa(device):
    """Its filters are built once, which `melspectrogram` would do at every call."""
    librosa = pytest.importorskip("librosa")
    filters = librosa.filters.mel(sr=RATE, n_fft=N_FFT, n_mels=N_MELS, htk=True, norm=None)
    framing = {"n_fft": N_FFT, "win_length": WIN_LENGTH, "hop_length": HOP_LENGTH, "pad_mode": "reflect"}
    return lambda waves: (np.log(1e-5 + filters @ np.abs(librosa.stft(waves.numpy(), **framing)) ** 2) + 4) / 4


def stft_alone(device):
    """Of padded audio, and on the CPU in pieces that stay in the cache: one large call is slower than `LogMel`."""
    window = torch.hann_window(WIN_LENGTH, device=device)

    def transform(piece):
        return torch.stft(piece, N_FFT, HOP_LENGTH, WIN_LENGTH, window, center=False, return_complex=True).shape[-1]

    def count_frames(padded):
        if device == "cuda":
            return len(padded) * transform(padded)
        step = 256 * torch.get_num_threads() * HOP_LENGTH
        starts = range(0, padded.shape[1] - N_FFT + 1, step)
        return sum(transform(clip[start : start + step + N_FFT - 1]) for clip in padded for start in starts)

    return count_frames


CONTENDERS = {
    "audioref": ("reference", with_audioref),
    "torchaudio": ("peer", with_torchaudio),
    "librosa": ("peer", with_librosa),
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def noise(clips, seconds, device="cpu"):
    return (torch.rand(clips, seconds * RATE, generator=torch.Generator().manual_seed(0)) * 2 - 1).to(device)


def time_case(measure, work, clips, seconds, group="log-mel", **row):
    result = measure(work, group=group, case=f"{clips} × {seconds} s at 24 kHz", **row)
    measure.rate("audio seconds per second", clips * seconds)
    return result


@pytest.mark.parametrize(
    ("contender", "device"),
    [(name, "cpu") for name in CONTENDERS]
    + [pytest.param(name, "cuda", marks=pytest.mark.cuda) for name in ("audioref", "torchaudio")],
)
@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_features(measure, clips, seconds, contender, device):
    role, make = CONTENDERS[contender]
    front_end, waves = make(device), noise(clips, seconds, device)
    mel = time_case(measure, lambda: front_end(waves), clips, seconds, contender=contender, role=role, device=device)
    # Every contender does the same job. Filters built in float32 account for most of the difference.
    torch.testing.assert_close(torch.as_tensor(mel).double(), LogMel(*SETTINGS)(waves.double()), atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_limit(measure, clips, seconds, device):
    count_frames = stft_alone(device)
    padded = torch.nn.functional.pad(noise(clips, seconds, device), (N_FFT // 2, N_FFT // 2))
    row = {"contender": "STFT alone", "role": "limit", "device": device}
    frames = time_case(measure, lambda: count_frames(padded), clips, seconds, **row)
    assert frames == clips * (1 + seconds * RATE // HOP_LENGTH)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("contender", ["audioref", "torchaudio"])
def test_as_a_loss(measure, contender, device):
    role, make = CONTENDERS[contender]
    front_end, waves = make(device), noise(16, 1, device).requires_grad_()
    row = {"group": "log-mel: forward and backward", "contender": contender, "role": role, "device": device}
    (gradient,) = time_case(measure, lambda: torch.autograd.grad(front_end(waves).sum(), waves), 16, 1, **row)
    assert gradient.isfinite().all()


@pytest.mark.subjects("log_mel")
@pytest.mark.parametrize(("clips", "seconds"), CASES)
def test_features_of_subject(measure, clips, seconds, subject):
    if any(subject.traits[name] not in (None, value) for name, value in SETTINGS._asdict().items()):
        pytest.skip(f"its fixed settings are not {SETTINGS}")
    front_end, waves = subject(*SETTINGS), noise(clips, seconds)
    batches = [waves] if subject.traits["batched"] else list(waves)
    row = {"contender": subject.name, "role": "subject"}
    mels = time_case(measure, lambda: [front_end(batch) for batch in batches], clips, seconds, **row)
    assert np.shape(mels[0])[-2] == N_MELS
