"""The built-in kinds. Each is an entry point in pyproject.toml, and is imported on first use."""

from audioref_conformance.engine.registry import built_in_names, load_kind

__all__ = ["KIND_NAMES", "load_kind"]

# Those that take adapters. `audioref rehearse` makes the subjects of the kind "run".
KIND_NAMES = tuple(name for name in built_in_names() if name != "run")
