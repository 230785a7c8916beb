"""The variations that a subject of the kind ``dataset`` may declare."""

from audioref_conformance.kinds.data.file_items.traits import FileItemTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class DatasetTraits(FileItemTraits):
    silence: bool = trait("False if its files never hold digital silence.", default=True)


DatasetTrial = Trial[DatasetTraits]
