"""The rules for crop collaters. ``spare_frames`` is how much longer each item is than a crop needs."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from hypothesis import assume, strategies as st
from torch import Tensor

from audioref_conformance.kinds.data.crop_collater.contract import KIND
from audioref_conformance.kinds.data.crop_collater.driver import SMALLEST_VALUE, Cropper, is_empty
from audioref_conformance.kinds.data.crop_collater.traits import CropCollaterTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, as_tensor, expect, expect_close


def inputs(pinned: Sequence[dict[str, Any]], crops: bool = True, **strategies: Any) -> dict[str, Any]:
    """``given`` and ``pinned``, with a hop and a crop length: the subject's own, where it has fixed them."""

    def settings(trial: CropCollaterTrial) -> dict[str, int | None]:
        return {**({"max_frames": trial.traits.max_frames} if crops else {}), "hop_size": trial.traits.hop_size}

    free = {"max_frames": st.integers(2, 20), "hop_size": st.sampled_from([2, 1, 3, 256, 300])}
    return {
        "given": lambda trial: {
            **{name: st.just(fixed) if fixed else free[name] for name, fixed in settings(trial).items()},
            **strategies,
        },
        "pinned": lambda trial: [
            {**{name: fixed or 5 for name, fixed in settings(trial).items()}, **example} for example in pinned
        ],
    }


# Eight items with many starts each: a field cut at a start of its own can't agree with the mel by chance.
_LONG_ENOUGH = inputs(
    [{"spare_frames": [50] * 8}, {"spare_frames": [1]}],
    spare_frames=st.lists(st.integers(1, 12), min_size=1, max_size=4),
)


@KIND.must(**_LONG_ENOUGH)
def length(trial: CropCollaterTrial, max_frames: int, hop_size: int, spare_frames: list[int]) -> None:
    """Each item longer than a crop gives one row, of ``max_frames`` frames and ``max_frames · hop_size`` samples.

    The generator's output and its target differ in length, so the loss fails or quietly compares only a part.
    """
    cropper = Cropper(trial, max_frames, hop_size)
    items = cropper.items(spare_frames)
    batch = cropper.crop(items)
    owners = [index for index, _ in batch.origins(items)]
    expect(sorted(owners) == list(range(len(items))), f"the rows hold items {owners} of {len(items)}")
    frames, samples = batch.mels.shape[2], batch.wavs.shape[1]
    expect(frames == cropper.span, f"the mels have {frames} frames, expected {cropper.span}")
    expect(samples == max_frames * hop_size, f"the wavs have {samples} samples, expected {max_frames * hop_size}")
    for key in ("pitches", "f0"):
        if (contour := batch.optional(key)) is not None:
            fits = contour.shape in {(len(items), max_frames), (len(items), cropper.span)}
            expect(fits, f"{key} has shape {tuple(contour.shape)}, expected ({len(items)}, {max_frames})")


@KIND.must(**_LONG_ENOUGH)
def aligned(trial: CropCollaterTrial, max_frames: int, hop_size: int, spare_frames: list[int]) -> None:
    """A row's mel is a run of its item's frames, and its samples, pitch and f0 are exactly those of these frames.

    A vocoder that is trained on audio even one frame off its mel learns to smear every onset.
    """
    cropper = Cropper(trial, max_frames, hop_size)
    items = cropper.items(spare_frames)
    batch = cropper.crop(items)
    for row, (index, start) in enumerate(batch.origins(items)):
        item, place = items[index], f"row {row}, whose mel begins at frame {start} of item {index},"
        _expect_run(batch.mels[row, 0], item["mel"][:, 0], start, f"the mel of {place}", "frame")
        expect_close(batch.mels[row], item["mel"][start : start + batch.mels.shape[2]].T, f"the mel of {place}")
        inner = start + trial.traits.context
        _expect_run(batch.wavs[row], item["wav"], inner * hop_size, f"the wav of {place}", "sample")
        for key, field in (("pitches", "pitch"), ("f0", "f0")):
            if (contour := batch.optional(key)) is not None:
                expect(len(contour) == len(batch.mels), f"{key} has {len(contour)} rows, mels {len(batch.mels)}")
                first = start if contour.shape[1] == batch.mels.shape[2] else inner
                _expect_run(contour[row], item[field], first, f"the {field} of {place}", "frame")


# A fair collater misses one of at most 4 starts in 80 draws with a chance of 4·(3/4)⁸⁰ < 5e-10, and no profile
# tries over 200 examples.
_DRAWS = 80


@KIND.must(cost=4, **inputs([{"spare_frames": 3}], spare_frames=st.integers(1, 3)))
def all_starts(trial: CropCollaterTrial, max_frames: int, hop_size: int, spare_frames: int) -> None:
    """Over repeated calls, a crop begins at every frame where it fits, the first and the last too.

    The model never hears how recordings end, or sees the same few crops in every epoch.
    """
    cropper = Cropper(trial, max_frames, hop_size)
    unseen = set(range(spare_frames + 1))
    for _ in range(_DRAWS):
        items = cropper.items([spare_frames] * 2)
        unseen -= {start for _, start in cropper.crop(items).origins(items)}
        if not unseen:
            return
    raise Violation(
        f"a crop fits at frames 0 to {spare_frames} of {cropper.span + spare_frames}, "
        f"but in {_DRAWS} batches none began at {sorted(unseen)}"
    )


@KIND.must(
    **inputs(
        [{"spare_frames": [-1, 2, -1, 5]}],
        spare_frames=st.lists(st.sampled_from([1, 4, -1]), min_size=1, max_size=6).filter(lambda spare: max(spare) > 0),
    )
)
def names_paired(trial: CropCollaterTrial, max_frames: int, hop_size: int, spare_frames: list[int]) -> None:
    """``item_name`` names the item in each row, also when items that are too short have been left out.

    Every name after a dropped item shifts by one, so outputs and scores are filed under the wrong recording.
    """
    cropper = Cropper(trial, max_frames, hop_size)
    gets_short = trial.traits.short_items != "never_given" and max_frames > 1
    items = cropper.items(spare_frames if gets_short else [abs(spare) for spare in spare_frames])
    batch = cropper.crop(items)
    if batch.raw.get("item_name") is None:
        raise NotApplicable("the batch has no 'item_name'")
    names, held = list(batch.raw["item_name"]), [items[index]["item_name"] for index, _ in batch.origins(items)]
    expect(names == held, f"item_name is {names}, but the rows hold {held}")


WHOLE = inputs([{"frames": [3, 7, 2]}], crops=False, frames=st.lists(st.integers(2, 12), min_size=1, max_size=4))


@KIND.must(applies={"whole_items": [True]}, **WHOLE)
def whole_items(trial: CropCollaterTrial, hop_size: int, frames: list[int]) -> None:
    """With ``max_frames=None`` each item is kept from its first frame to its last, and ``lengths`` counts its frames.

    Evaluation scores audio that is cut short, and its outputs no longer match the recordings in length.
    """
    cropper = Cropper(trial, None, hop_size)
    items = cropper.items(frames)
    batch = cropper.crop(items)
    owners = [index for index, _ in batch.origins(items)]
    expect(sorted(owners) == list(range(len(items))), f"the rows hold items {owners} of {len(items)}")
    margin = trial.traits.context * hop_size
    for row, index in enumerate(owners):
        item = items[index]
        fields = {"mels": (batch.mels, item["mel"].T), "wavs": (batch.wavs, item["wav"][margin : -margin or None])}
        for key, field in (("pitches", "pitch"), ("f0", "f0")):
            if (contour := batch.optional(key)) is not None and not margin:
                fields[key] = contour, item[field]
        for key, (padded, whole) in fields.items():
            expect_close(padded[row, ..., : whole.shape[-1]], whole, f"row {row} of {key} (item {index})")
    if batch.raw.get("lengths") is not None:
        expect_close(as_tensor(batch.raw["lengths"], "lengths"), [frames[index] for index in owners], "lengths")


# By the Dvoretzky–Kiefer–Wolfowitz inequality, n fair draws stray further than this from the normal distribution
# with a chance below 1e-6.
_NOISE_DRAWS = 20_000
_NOISE_GAP = math.sqrt(math.log(2 / 1e-6) / (2 * _NOISE_DRAWS))


@KIND.must()
def noise(trial: CropCollaterTrial) -> None:
    """Where the batch has ``z``, it has the shape of ``wavs``, is standard normal, and is new in each row and call.

    A generator trained on other noise than it gets at inference, or always on the same, makes artefacts.
    """
    cropper = Cropper(trial, trial.traits.max_frames or 16, trial.traits.hop_size or 64)
    rows: list[Tensor] = []
    while len(rows) < 8 or len(rows) * len(rows[0]) < _NOISE_DRAWS:
        batch = cropper.crop(cropper.items([2] * 4))
        if (z := batch.optional("z")) is None:
            raise NotApplicable("the batch has no 'z'")
        fits = z.shape == batch.wavs.shape and z.numel()
        expect(fits, f"z has {tuple(z.shape)} rows and samples, wavs {tuple(batch.wavs.shape)}")
        rows += z.double()
    # A row of one or two float32 draws can repeat by chance.
    if len(rows[0]) > 2:
        distinct = len({tuple(row.tolist()) for row in rows})
        expect(distinct == len(rows), f"of {len(rows)} rows of noise, only {distinct} differ")
    draws = torch.cat(rows).sort().values
    gap = (torch.special.ndtr(draws) - (torch.arange(len(draws)) + 0.5) / len(draws)).abs().max()
    summary = f"mean {draws.mean():.2f}, deviation {draws.std():.2f}, from {draws[0]:.2f} to {draws[-1]:.2f}"
    expect(gap <= _NOISE_GAP, f"z isn't standard normal: {summary}")


@KIND.should(applies={"log_mel": [True]}, pinned=[{"whole": False}, {"whole": True}])
def quiet_padding(trial: CropCollaterTrial, whole: bool) -> None:
    """Where a short or a whole item is padded, its log-mel is padded with silence or less, or with its own frames.

    On a log scale 0 is a loud frame, while the audio beside it is silent: the vocoder learns to answer noise with
    silence.
    """
    traits = trial.traits
    assume(traits.whole_items if whole else traits.short_items == "padded")
    cropper = Cropper(trial, None if whole else traits.max_frames or 8, traits.hop_size or 4)
    short = 4 + 2 * traits.context if whole else -(cropper.span // 2)
    mels = cropper.crop(cropper.items([short, 9 + 2 * traits.context])).mels
    padding = mels[mels < SMALLEST_VALUE]
    assume(padding.numel())
    # A declared level is likely rounded to three places.
    loudest, silence = float(padding.max()), traits.silence
    expect(loudest <= silence + 1e-3, f"a mel is padded with {loudest:g}, but silence is {silence:g} or less")


@KIND.should(cost=4, **inputs([{}]))
def exact_fit(trial: CropCollaterTrial, max_frames: int, hop_size: int) -> None:
    """An item of exactly a crop's length is kept.

    A corpus that was cut to the crop's length beforehand is thrown away whole, or stops the run.
    """
    cropper = Cropper(trial, max_frames, hop_size)
    items = cropper.items([0, 1])
    kept = (0, 0) in cropper.crop(items).origins(items)
    expect(kept, f"an item of {cropper.span} frames was left out, though a crop takes {cropper.span}")


@KIND.should(pinned=[{"field": "wav"}, {"field": "f0"}, {"field": "pitch"}])
def rejects_misaligned(trial: CropCollaterTrial, field: str) -> None:
    """An item whose audio, pitch or f0 is only half as long as its mel is left out, or refused with a message.

    It was prepared with another hop or rate. Padding it hides that, and a bare assertion doesn't say what to look for.
    """
    cropper = Cropper(trial, trial.traits.max_frames or 8, trial.traits.hop_size or 4)
    items = cropper.items([4])
    if field != "wav" and cropper.crop(items).optional("pitches" if field == "pitch" else field) is None:
        return
    whole = len(items[0][field])
    items[0][field] = items[0][field][: whole // 2]
    fault = f"an item whose {field} has {whole // 2} values where its mel needs {whole}"
    try:
        returned = cropper.collate(cropper.handed(items))
    except Exception as error:
        expect(str(error).strip(), f"{fault} raised {type(error).__name__} with no message")
    else:
        expect(is_empty(returned), f"{fault} was accepted")


def _expect_run(got: Tensor, source: Tensor, start: int, what: str, unit: str) -> None:
    """``got`` is ``source`` from ``start`` on. Since values are positions, a shift can be told as one."""
    if len(got) and (shift := got[0].item() - source[0].item() - start) and 0 <= start + shift < len(source):
        raise Violation(f"{what} begins at {unit} {start + shift:g}, not {start}")
    expect_close(got, source[start : start + len(got)], what)
