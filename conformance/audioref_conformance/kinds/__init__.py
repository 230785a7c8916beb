"""The kinds of part that the suite checks. Each is a folder here, imported on first use."""

import importlib
from typing import TYPE_CHECKING

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.traits import suggestion

if TYPE_CHECKING:
    from audioref_conformance.engine.kind import Kind

KIND_NAMES = (
    "sampler",
    "batch_sampler",
    "window",
    "accumulator",
    "codebook_search",
    "quantizer",
    "residual_quantizer",
    "log_mel",
    "pad_collater",
    "crop_collater",
    "stack_collater",
    "clip_reader",
    "record_store",
    "loader",
    "shape_layer",
    "data_parallel",
)


def kind_module(name: str, *submodule: str) -> str:
    """The import name of a kind's package, or of a module in it."""
    if name not in KIND_NAMES:
        raise UsageError(f"there is no kind {name!r}.{suggestion(name, KIND_NAMES)} Kinds: {', '.join(KIND_NAMES)}")
    return ".".join((__name__, name, *submodule))


def load_kind(name: str) -> "Kind":
    return importlib.import_module(kind_module(name, "contract")).KIND
