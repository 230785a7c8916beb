"""The contract of a sampler of batches."""

import operator

from audioref_conformance.kinds.sampling import SHARED_TRAITS, first_item, usual_shuffle
from audioref_conformance.kinds.toolkit import AdapterError, Kind, Trait, Trial, brief


def length_range(trial: Trial) -> tuple[int, int]:
    """The shortest and longest item that the subject keeps, or a range as wide as real data's."""
    shortest, longest = trial.traits.min_length, trial.traits.max_length
    if longest is not None and longest < shortest:
        raise AdapterError(f"the trait max_length={longest} is below min_length={shortest}")
    return shortest, longest or shortest + 999


def budget_for(trial: Trial, lengths: list[int], items: int) -> int:
    """A budget with room for ``items`` of the longest item."""
    return items if trial.traits.budget == "items" else items * max(lengths)


def smoke(trial: Trial) -> None:
    shortest, longest = length_range(trial)
    lengths = [shortest + (longest - shortest) * i // 199 for i in range(200)]
    first = first_item(trial.call(lengths, budget_for(trial, lengths, 4), 1, 0, 0, usual_shuffle(trial)))
    try:
        list(map(operator.index, () if first is None else first))
    except TypeError:
        raise AdapterError(f"the adapter's iterable yields {brief(first)}, not a list of integers") from None


KIND = Kind(
    name="batch_sampler",
    summary="Groups items of varying length into batches, and gives one rank its share of them.",
    arguments=("lengths", "budget", "world_size", "rank", "seed", "shuffle"),
    returns="an iterable of lists of indices, optionally with `set_epoch`, `state_dict` and `load_state_dict`",
    smoke=smoke,
    traits={
        "tail": Trait(
            "pad",
            "Where the batches don't come out even: repeat items, leave some out, or let the ranks' counts differ.",
            ("pad", "drop", "exact"),
        ),
        "budget": Trait(
            "padded",
            "What `budget` limits: a batch's size times its longest item, the sum of its lengths, or its size.",
            ("padded", "summed", "items"),
        ),
        "buckets": Trait(1, "How many groups of items each have a tail of their own to pad or drop.", minimum=1),
        "min_length": Trait(1, "The shortest length that it keeps.", minimum=1),
        "max_length": Trait(None, "The longest length that it keeps, if any.", types=(int, type(None)), minimum=1),
        **SHARED_TRAITS,
    },
)
