"""The variations that a subject of the kind ``record_store`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class RecordStoreTraits(Traits):
    items: Literal["records", "arrays", "bytes"] = trait(
        "What it stores: dicts of arrays, strings and numbers; float32 arrays (frames, 80); or byte strings.",
        default="records",
    )


RecordStoreTrial = Trial[RecordStoreTraits]
