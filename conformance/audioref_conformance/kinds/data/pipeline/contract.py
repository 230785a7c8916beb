"""The contract of a pipeline."""

from audioref_conformance.kinds.data.pipeline.driver import item_format
from audioref_conformance.kinds.data.pipeline.traits import PipelineTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="pipeline",
    summary="Turns audio files into one rank's batches: the dataset, sampler, collater and loader together.",
    arguments=("paths", "rank", "world_size", "batch_size", "num_workers"),
    returns=(
        "an iterable, such as a DataLoader, that gives one epoch's batches of the files in `paths` each time. It may "
        "have `state_dict` and `load_state_dict`, and it, its sampler or its dataset may have `set_epoch`"
    ),
    smoke=item_format,
    needs=("soundfile",),
    preload=("scipy.signal",),
    traits=PipelineTraits,
    template=template_beside(__file__),
)
