"""The variations that a subject of the kind ``dataset`` may declare."""

from audioref_conformance.kinds.data.data_path.traits import DataPathTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class DatasetTraits(DataPathTraits):
    silence: bool = trait("False if its files never hold digital silence.", default=True, bears_on=("finite",))
    crops_anywhere: bool = trait(
        "False if its crops are meant to keep to a part of the file.",
        default=True,
        bears_on=("crops_reach_both_ends",),
    )


DatasetTrial = Trial[DatasetTraits]
