"""The contract of a sampler of batches."""

import operator

from audioref_conformance.kinds.data.batch_sampler.traits import BatchSamplerTraits, BatchSamplerTrial
from audioref_conformance.kinds.data.sampling.driver import first_item, usual_shuffle
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief, template_beside


def length_range(trial: BatchSamplerTrial) -> tuple[int, int]:
    """The shortest and longest item that the subject keeps, or a range as wide as real data's."""
    shortest, longest = trial.traits.min_length, trial.traits.max_length
    if longest is not None and longest < shortest:
        raise AdapterError(f"the trait max_length={longest} is below min_length={shortest}")
    return shortest, longest or shortest + 999


def budget_for(trial: BatchSamplerTrial, lengths: list[int], items: int) -> int:
    """A budget with room for ``items`` of the longest item."""
    return items if trial.traits.budget == "items" else items * max(lengths)


def smoke(trial: BatchSamplerTrial) -> None:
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
    traits=BatchSamplerTraits,
    template=template_beside(__file__),
)
