"""The contract of a sampler of single indices."""

import operator

from audioref_conformance.kinds.data.sampler.traits import SamplerTraits, SamplerTrial
from audioref_conformance.kinds.data.sampling.driver import first_item, usual_shuffle
from audioref_conformance.kinds.toolkit import AdapterError, Kind, brief, template_beside


def smoke(trial: SamplerTrial) -> None:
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
    traits=SamplerTraits,
    template=template_beside(__file__),
)
