"""Collaters beside ``pad_sequence``, and the padding that bucketing saves."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler

from audioref import BucketBatchSampler, CropCollater, ShardedSampler, collate, collate_1d, collate_2d
from audioref_benchmarks.measure import Measure
from audioref_conformance import Subject

Collater = Callable[[list[Any]], Any]

BATCH, BANDS, HOP = 32, 80, 300
# From 1 to 10 s at 24 kHz.
FRAMES = torch.randint(80, 801, (BATCH,), generator=torch.Generator().manual_seed(0)).tolist()


def pad_with_torch(items: list[Any]) -> Tensor:
    return pad_sequence(items, batch_first=True)


def pad_pairs_with_torch(items: list[Any]) -> tuple[Tensor, ...]:
    waves, mels = zip(*sorted(items, key=lambda item: -item[1].shape[1]), strict=True)
    padded_mels = pad_sequence([mel.T for mel in mels], batch_first=True, padding_value=-10)
    lengths = torch.tensor([len(wave) for wave in waves]), torch.tensor([mel.shape[1] for mel in mels])
    return pad_with_torch(list(waves)), padded_mels.transpose(1, 2).contiguous(), *lengths


# By the trait ``items`` of a pad collater: the case, an item of so many frames, the reference, and the peer.
CASES: dict[str, tuple[str, Callable[[int], Any], Collater, Collater]] = {
    "wave_mel": (
        "32 (wave, mel) pairs of 1–10 s",
        lambda frames: (torch.rand(frames * HOP), torch.rand(BANDS, frames)),
        collate,
        pad_pairs_with_torch,
    ),
    "wave": ("32 waves of 1–10 s", lambda frames: torch.rand(frames * HOP), collate_1d, pad_with_torch),
    "frames": ("32 mels of 1–10 s", lambda frames: torch.rand(frames, BANDS), collate_2d, pad_with_torch),
}


def time_padding(measure: Measure, style: str, contender: str, role: str, collater: Collater) -> tuple[list[Any], Any]:
    case, make_item, _, _ = CASES[style]
    items = [make_item(frames) for frames in FRAMES]
    batch = measure(
        lambda: collater(list(items)), group="collation: padding", case=case, contender=contender, role=role
    )
    measure.rate("items/s", BATCH)
    return items, batch


@pytest.mark.kind("pad_collater")
@pytest.mark.beside_subjects
@pytest.mark.parametrize("role", ["reference", "peer"])
@pytest.mark.parametrize("style", CASES)
def test_padding(measure: Measure, style: str, role: str) -> None:
    _, _, reference, peer = CASES[style]
    contender, timed, other = (
        ("audioref", reference, peer) if role == "reference" else ("pad_sequence", peer, reference)
    )
    items, batch = time_padding(measure, style, contender, role, timed)
    torch.testing.assert_close(batch, other(items), rtol=0, atol=0)


@pytest.mark.kind("pad_collater")
@pytest.mark.parametrize("style", CASES)
def test_padding_of_subject(measure: Measure, style: str, subject: Subject) -> None:
    traits = subject.traits
    if traits["items"] != style or traits["bands"] != BANDS or "float32" not in traits["dtypes"]:
        pytest.skip("the items that its traits rule out")
    _, batch = time_padding(measure, style, subject.name, "subject", subject)
    assert batch is not None


def time_cropping(measure: Measure, contender: str, role: str, collater: Collater) -> None:
    items = [
        {
            "item_name": str(index),
            "wav": torch.rand(frames * 256),
            "mel": torch.rand(frames, BANDS),
            "pitch": torch.ones(frames, dtype=torch.int64),
            "f0": torch.rand(frames),
        }
        for index, frames in enumerate(frames + 20 for frames in FRAMES)
    ]
    row: dict[str, Any] = {"group": "collation: cropping", "case": "32 crops of 80 frames, hop 256"}
    batch = measure(lambda: collater(list(items)), contender=contender, role=role, **row)
    measure.rate("items/s", BATCH)
    assert len(batch["wavs"]) == BATCH


@pytest.mark.kind("crop_collater")
@pytest.mark.beside_subjects
def test_cropping(measure: Measure) -> None:
    time_cropping(measure, "audioref", "reference", CropCollater(80, 256))


@pytest.mark.kind("crop_collater")
def test_cropping_of_subject(measure: Measure, subject: Subject) -> None:
    traits = subject.traits
    if traits["max_frames"] not in (None, 80) or traits["hop_size"] not in (None, 256) or traits["bands"] != BANDS:
        pytest.skip("it is fixed to other settings than 80 frames of 80 bands, at hop 256")
    time_cropping(measure, subject.name, "subject", subject(80, 256))


@pytest.mark.kind("batch_sampler")
@pytest.mark.parametrize(
    ("contender", "role"), [("audioref BucketBatchSampler", "reference"), ("shuffled batches of 32", "peer")]
)
@pytest.mark.parametrize("longest_seconds", [10, 30])
def test_padding_waste(measure: Measure, longest_seconds: int, contender: str, role: str) -> None:
    """The time is that of planning an epoch. Both get the memory that 32 of the longest items need."""
    longest = 80 * longest_seconds
    lengths = torch.randint(80, longest + 1, (20_000,), generator=torch.Generator().manual_seed(0)).tolist()

    def plan() -> list[list[int]]:
        if role == "reference":
            return list(BucketBatchSampler(lengths, BATCH * longest))
        return list(BatchSampler(ShardedSampler(lengths), BATCH, drop_last=False))

    case = f"20,000 items of 1–{longest_seconds} s"
    batches = measure(plan, group="collation: padding waste", case=case, contender=contender, role=role)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    padded = sum(len(batch) * max(lengths[index] for index in batch) for batch in batches)
    measure.figures["padding (% of frames)"] = 100 * (1 - sum(lengths) / padded)
    measure.figures["batches"] = len(batches)
