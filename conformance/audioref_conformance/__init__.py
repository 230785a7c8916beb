"""The conformance suite: ``ac.KIND`` decorates an adapter, ``ac.check`` checks it, and ``ac.Kind`` makes a new kind."""

from typing import Any

import lazy_loader

# The exports are listed in __init__.pyi, and imported on first use, so that `--help` never waits for torch.
_get_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        return _get_export(name)
    from audioref_conformance.engine.errors import suggestion
    from audioref_conformance.engine.registry import kind_names, load_kind

    if name in kind_names():
        return load_kind(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}.{suggestion(name, __all__)}")
