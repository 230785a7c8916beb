"""The rules for pad collaters."""

from typing import Any

import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.data.pad_collater.contract import KIND
from audioref_conformance.kinds.data.pad_collater.driver import (
    Field,
    collated,
    make_fields,
    make_items,
    named_dtype,
    taken_apart,
)
from audioref_conformance.kinds.data.pad_collater.traits import PadCollaterTrial
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect, expect_close

# Unsorted, with a tie; the shortest last; and a batch of one, which a stray squeeze() flattens.
BATCHES: dict[str, Any] = {
    "given": {"lengths": st.lists(st.integers(1, 24), min_size=1, max_size=6)},
    "pinned": [{"lengths": lengths} for lengths in ([2, 5, 3, 5], [19, 7, 1], [4])],
}


@KIND.must(**BATCHES)
def lengths(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """Where lengths are returned, each is that of the item in its row, counting any zeros that the item ends in.

    Masks made from wrong lengths train the model on padding, or hide real frames from the loss.
    """
    for field in collated(trial, lengths):
        if field.lengths is None:
            raise NotApplicable("the subject returns no lengths")
        expected = [field.sequences[owner].shape[-1] for owner in field.owners()]
        got = field.lengths.flatten().tolist()
        expect(got == expected, f"the lengths of the {field.name} are {brief(got)}, the rows hold {brief(expected)}")


@KIND.must(**BATCHES)
def content(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """Each row holds the whole of its item, unchanged and unshifted, in every form that the subject says it takes.

    A lost or shifted step puts audio and features out of line, in every batch and without an error.
    """
    _check_content(collated(trial, lengths))


@content.also(pinned=lambda trial: [{"form": form} for form in _other_forms(trial)])
def _content_in_other_forms(trial: PadCollaterTrial, form: str) -> None:
    wraps = {"NumPy arrays": lambda tensor: tensor.cpu().numpy(), "a leading axis of 1": lambda tensor: tensor[None]}
    _check_content(collated(trial, [2, 3], wraps[form]))


@KIND.must(applies={"constant_padding": [True]}, **BATCHES)
def padding(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """Whatever lies outside the items holds one value: ``pad_value`` if that is declared, and 0 in a pair's wave.

    Leftover memory or another item's data in the padding leaks into the model through every convolution.
    """
    fields = collated(trial, lengths)
    for field in fields:
        value = trial.traits.pad_value if field is fields[-1] else 0
        for name, _, _, padded in field.rows():
            if padded.numel():
                value = padded.flatten()[0].item() if value is None else value
                expect(value == value, f"the padding of {name} is NaN")
                expected = torch.full(padded.shape, value, dtype=torch.float64)
                rounded = expected.to(padded.dtype) if padded.is_floating_point() else expected
                expect_close(padded, rounded, f"the padding of {name}")


@KIND.must(**BATCHES)
def rows_paired(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """Each item gets one row, the same row in every field, and the rows come in the declared order.

    A model trained on one recording's audio and another's features learns to ignore its input.
    """
    first, *others = collated(trial, lengths)
    owners = first.owners()
    expect(sorted(owners) == list(range(len(lengths))), f"the rows hold items {owners} of {len(lengths)}")
    for field in others:
        paired = field.owners()
        expect(paired == owners, f"the {first.name} are of items {owners}, but the {field.name} of items {paired}")
    if trial.traits.order == "kept":
        expect(owners == sorted(owners), f"the rows hold items {owners}, not in the order given")
    if trial.traits.order == "longest_first":
        held = [lengths[owner] for owner in owners]
        expect(held == sorted(held, reverse=True), f"the rows have lengths {held}, not longest first")


@KIND.must(pinned=lambda trial: [{"dtype": name} for name in trial.traits.dtypes])
def dtype(trial: PadCollaterTrial, dtype: str) -> None:
    """The batch has the items' dtype and their values to the last bit, and lengths are integers.

    Ids that pass through float32 change above 2²⁴, and a float64 batch doubles memory or stops the first layer.
    """
    wanted = named_dtype(dtype)
    fields = make_fields(trial, [3], torch.float32)
    for name, (sequence,) in fields.items():
        fields[name] = [_hard_to_copy(sequence.shape, wanted)]
    for field in taken_apart(trial, fields, trial.call(make_items(trial, fields))):
        expect(field.padded.dtype == wanted, f"{wanted} items gave {field.name} of {field.padded.dtype}")
        (sequence,), steps = field.sequences, field.sequences[0].shape[-1]
        kept = field.padded[..., -steps:] if field.left else field.padded[..., :steps]
        given, got = sequence.flatten().tolist(), kept.flatten().tolist()
        expect(got == given, f"{field.name} of {brief(given[:3])}… came back as {brief(got[:3])}…")
        if field.lengths is not None:
            expect(not field.lengths.is_floating_point(), f"the lengths of the {field.name} are {field.lengths.dtype}")


@KIND.must(**BATCHES)
def inputs_untouched(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """The items are as they were after the call. The list that held them may be sorted.

    A dataset that keeps its items in memory hands out the changed ones from the second epoch on.
    """
    fields = make_fields(trial, lengths)
    items, originals = make_items(trial, fields), make_items(trial, fields)
    trial.call(list(items))
    for index, (item, original) in enumerate(zip(items, originals, strict=True)):
        for after, before in zip(item, original, strict=True) if isinstance(item, tuple) else [(item, original)]:
            expect_close(after, before, f"item {index} after the call")


# Sorts that aren't stable often are by chance below 17 items.
@KIND.should(
    given={"lengths": st.lists(st.integers(1, 3), min_size=2, max_size=40)},
    pinned=[{"lengths": [2, 2]}, {"lengths": [1, 2] * 20}],
    cost=2,
)
def stable_order(trial: PadCollaterTrial, lengths: list[int]) -> None:
    """Items of equal length keep the order in which they were given.

    Names or labels that are kept beside the batch and sorted another way end up on the wrong rows.
    """
    owners = collated(trial, lengths)[0].owners()
    for length in sorted(set(lengths)):
        equals = [owner for owner in owners if lengths[owner] == length]
        expect(equals == sorted(equals), f"the items of length {length} come out in the order {brief(equals)}")


@KIND.should(applies={"log_mel": [True], "constant_padding": [True], "items": ["frames", "mel", "wave_mel"]})
def quiet_padding(trial: PadCollaterTrial) -> None:
    """Log-mels are padded with silence or less.

    On a log scale 0 is a loud frame. Wherever a mask is missing or a convolution reaches past the end, the model
    hears a burst of noise after each short item.
    """
    for name, _, _, padded in collated(trial, [5, 2])[-1].rows():
        if padded.numel():
            loudest, silence = padded.max().item(), trial.traits.silence
            # A declared level is likely rounded to three places, as −1.878 is.
            expect(loudest <= silence + 1e-3, f"{name} is padded with {loudest:g}, but silence is {silence:g} or less")


def _check_content(fields: list[Field]) -> None:
    for field in fields:
        for name, sequence, held, _ in field.rows():
            expect_close(held, sequence, name)


def _other_forms(trial: PadCollaterTrial) -> list[str]:
    forms = {"NumPy arrays": trial.traits.takes_arrays, "a leading axis of 1": trial.traits.takes_leading_axis}
    return [form for form, taken in forms.items() if taken]


def _hard_to_copy(shape: torch.Size, dtype: torch.dtype) -> torch.Tensor:
    """Values that change if they pass through any narrower dtype."""
    steps = torch.arange(shape.numel()).reshape(shape) % 7
    if dtype.is_floating_point:
        return 1 + (2 * steps + 1).to(dtype) * torch.finfo(dtype).eps
    return steps > 2 if dtype == torch.bool else (torch.iinfo(dtype).max - 1 - steps).to(dtype)
