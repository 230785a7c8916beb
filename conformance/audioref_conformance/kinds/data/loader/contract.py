"""The contract of a loader."""

from audioref_conformance.kinds.data.loader.driver import LoaderLoop
from audioref_conformance.kinds.data.loader.traits import LoaderTraits, LoaderTrial
from audioref_conformance.kinds.toolkit import Kind, template_beside
from audioref_conformance.traces.recording import record


def _smoke(trial: LoaderTrial) -> None:
    record(trial, LoaderLoop(trial).plainest, 1)


KIND = Kind(
    name="loader",
    summary="Shards a dataset over ranks and hands out its batches, an epoch at a time.",
    arguments=("dataset", "rank", "world_size", "batch_size", "num_workers"),
    returns=(
        "an iterable, such as a DataLoader, that gives one epoch's batches each time. It may have `state_dict` and "
        "`load_state_dict`, and it, its sampler or its dataset may have `set_epoch`"
    ),
    smoke=_smoke,
    traits=LoaderTraits,
    template=template_beside(__file__),
)
