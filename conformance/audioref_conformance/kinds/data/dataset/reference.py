"""The reference's datasets."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import audioref
from audioref_conformance.kinds.data.dataset.contract import KIND

RATE, HOP = 16_000, 200


def _log_mel() -> Any:
    return audioref.LogMel(RATE, n_fft=1024, win_length=800, hop_length=HOP)


@KIND.reference(sample_rate=RATE, audio=0, name=1, seconds=1.5)
def clip_dataset(paths: list[str]) -> Any:
    table = {"fn": paths, "pos": [0.0] * len(paths)}
    return audioref.ClipDataset(table, Path(paths[0]).parent, RATE, duration=0.5)


@KIND.reference(sample_rate=RATE, audio=0, features=1, hop_length=HOP, seconds=1.5)
def mel_dataset(paths: list[str]) -> Any:
    return audioref.MelDataset(paths, RATE, features=_log_mel())


@KIND.reference(
    sample_rate=RATE, audio="wav", name="item_name", features="mel", hop_length=HOP, features_layout="TC", seconds=1.5
)
def vocoder_dataset(paths: list[str]) -> Any:
    folder, recordings = tempfile.mkdtemp(), audioref.MelDataset(paths, RATE, features=_log_mel())
    lengths = []
    with audioref.IndexedDatasetBuilder(Path(folder, "train")) as store:
        for path, (wave, mel) in zip(paths, recordings, strict=True):  # type: ignore[call-overload]
            lengths.append(frames := len(wave) // HOP)
            store.add_item({"item_name": path, "wav": wave[: frames * HOP].numpy(), "mel": mel.T[:frames].numpy()})
    np.save(Path(folder, "train_lengths.npy"), lengths)
    return audioref.VocoderDataset(folder, "train", max_samples=32 * HOP, hop_size=HOP)
