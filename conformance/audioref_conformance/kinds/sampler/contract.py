"""The contract of a sampler of single indices."""

import operator

from audioref_conformance.kinds.sampling import SHARED_TRAITS, first_item, usual_shuffle
from audioref_conformance.kinds.toolkit import AdapterError, Kind, Trait, Trial, brief


def smoke(trial: Trial) -> None:
    first = first_item(trial.call(24 * trial.traits.batch_size, 1, 0, 0, usual_shuffle(trial)))
    try:
        operator.index(0 if first is None else first)
    except TypeError:
        hint = "; for lists of indices use ac.batch_sampler" if isinstance(first, list | tuple) else ""
        raise AdapterError(f"the adapter's iterable yields {brief(first)}, not an integer{hint}") from None


KIND = Kind(
    name="sampler",
    summary="Gives one rank its share of a dataset's indices.",
    arguments=("size", "world_size", "rank", "seed", "shuffle"),
    returns="an iterable of indices, optionally with `len`, `set_epoch`, `state_dict` and `load_state_dict`",
    smoke=smoke,
    traits={
        "tail": Trait(
            "pad",
            "Where the ranks don't divide the dataset: repeat items, leave some out, let counts differ, or never end.",
            ("pad", "drop", "exact", "endless"),
        ),
        **SHARED_TRAITS,
        "uniform": Trait(True, "False if it shuffles only locally on purpose, such as by blocks or by length."),
        "batch_size": Trait(1, "Set it if each rank's count is padded or cut to a multiple of this.", minimum=1),
    },
)
