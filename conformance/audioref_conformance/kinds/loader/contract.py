"""The contract of a loader."""

from audioref_conformance.kinds.loader.runs import Setup, read_epochs
from audioref_conformance.kinds.toolkit import Kind, Trait, Trial


def _smoke(trial: Trial) -> None:
    read_epochs(trial, Setup.of(trial, steps=2), epochs=1)


KIND = Kind(
    name="loader",
    summary="Shards a dataset over ranks and hands out its batches, an epoch at a time.",
    arguments=("dataset", "rank", "world_size", "batch_size", "num_workers"),
    returns=(
        "an iterable, such as a DataLoader, that gives one epoch's batches each time. It may have `state_dict` and "
        "`load_state_dict`, and it or its sampler may have `set_epoch`"
    ),
    smoke=_smoke,
    traits={
        "items": Trait(
            "tensor",
            "What its collater takes and gives: 1-D tensors, stacked; (wave, mel) pairs, to a tuple that begins with "
            "the waves; or a crop collater's items, to a dict with `wavs`. The first two draw from the global "
            "generators, as augmentation does.",
            choices=("tensor", "wave_mel", "vocoder"),
        ),
        "tail": Trait(
            "pad",
            "Where the ranks don't divide the dataset: items repeat, are left out, or ranks get unequal shares.",
            choices=("pad", "drop", "exact"),
        ),
        "shuffles": Trait(True, "False for a loader that reads in order."),
        "calls_set_epoch": Trait(
            True, "Whether the training loop calls set_epoch, where there is one, before each pass."
        ),
        "global_seed": Trait(
            "per_rank", "How the training script seeds the global generators.", choices=("per_rank", "shared")
        ),
        "resumes_draws": Trait(True, "False if resuming restores the order but isn't meant to restore random draws."),
        "process_group": Trait(False, "Whether it asks torch.distributed for its rank, and so needs two real ranks."),
        "batch_size": Trait(None, "The batch size, if it takes only one.", types=(int, type(None))),
        "hop_size": Trait(4, "Samples per frame of the items that have a mel."),
        "bands": Trait(80, "Values in a frame of their mels."),
    },
)
