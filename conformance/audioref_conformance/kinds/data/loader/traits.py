"""The variations that a subject of the kind ``loader`` may declare."""

from typing import Literal

from audioref_conformance.kinds.data.dealing.driver import REPEATS_MEANING
from audioref_conformance.kinds.data.training_loop.traits import LoopTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class LoaderTraits(LoopTraits):
    items: Literal["tensor", "wave_mel", "vocoder"] = trait(
        "What its collater takes and gives: 1-D tensors, stacked; (wave, mel) pairs, to a tuple that begins with "
        "the waves; or a crop collater's items, to a dict with `wavs`. The first two draw from the global "
        "generators, as augmentation does.",
        default="tensor",
        bears_on=("disjoint",),
    )
    repeats: bool = trait(REPEATS_MEANING, default=False)
    resumes_draws: bool = trait(
        "False if resuming restores the order but isn't meant to restore random draws.",
        default=True,
    )
    process_group: bool = trait(
        "Whether it asks torch.distributed for its rank, and so needs two real ranks.",
        default=False,
        bears_on=("disjoint", "covers", "equal_steps", "distinct_ranks", "ranks_differ"),
    )
    hop_size: int = trait("Samples per frame of the items that have a mel.", default=4)
    bands: int = trait("Values in a frame of their mels.", default=80)


LoaderTrial = Trial[LoaderTraits]
