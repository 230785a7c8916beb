"""Remembers the arguments of each module, dataset and sampler, and describes values as plain data."""

import argparse
import dataclasses
import enum
import functools
import inspect
import os
import re
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, Sampler
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal.values import SCRIPT, Made, Missing, Name

_DEEPEST, _LONGEST_LIST, _LARGEST_ARRAY = 10, 1000, 128
_COPIERS = ("copy", "pickle", "multiprocessing.", "torch.serialization", "torch.nn.modules.module")
_SECRET = re.compile("secret|passw|credential|(api|access|private)_?key|(api|access|auth|hf|hub)_?token", re.IGNORECASE)
_RESTORED = Name("audioref_conformance.rehearsed", "restored")

_given: Any = WeakIdKeyDictionary()


def _remember_arguments(base: Any) -> None:
    """Through ``__new__``: a wrapper of ``__init__`` would mislead libraries that read their callers' frames."""

    def new(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        real = super(base, kind).__new__
        made = real(kind) if real is object.__new__ else real(kind, *args, **kwargs)
        is_copy = not (args or kwargs) and sys._getframe(1).f_globals.get("__name__", "").startswith(_COPIERS)
        if not is_copy:
            _given[made] = args, kwargs
        return made

    base.__new__ = staticmethod(new)


for _base in (nn.Module, Dataset, Sampler):
    _remember_arguments(_base)


def recipe_of(thing: Any, describe: Callable[[Any], Any] | None = None) -> Made | Missing:
    kind = type(thing)
    if not isinstance(thing, nn.Module | Dataset | Sampler):
        return Missing(f"the arguments of {kind.__name__}, which derives from none of torch's classes")
    if thing not in _given:
        return Missing(f"the arguments of {kind.__name__}, which was copied or came from another process")
    args, kwargs = _given[thing]
    return call_of(kind, functools.partial(kind.__init__, None), args, kwargs, describe)


def call_of(
    maker: Any, like: Any, args: Sequence[Any], kwargs: dict[str, Any], describe: Callable[[Any], Any] | None = None
) -> Made | Missing:
    """A call of ``maker``, whose signature is that of ``like``, with as many arguments by name as it allows."""
    name, describe = name_of(maker), describe or described
    if isinstance(name, Missing):
        return name
    parameters = inspect.signature(like).parameters.values()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(args) <= len(names) and all(each.kind is not each.POSITIONAL_ONLY for each in parameters):
        args, kwargs = (), dict(zip(names, args, strict=False)) | kwargs
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return Made(name, tuple(map(describe, args)), _entries(kwargs, describe), _entries(defaults, describe))


def name_of(thing: Any) -> Name | Missing:
    module, qualname = getattr(thing, "__module__", None), getattr(thing, "__qualname__", "<unnamed>")
    if "<" in qualname or not module:
        return Missing(f"{qualname} (which has no name to import it by)")
    return Name(SCRIPT if module == "__mp_main__" else module, qualname.removeprefix("_VariableFunctionsClass."))


def _entries(mapping: Mapping[Any, Any], describe: Callable[[Any], Any]) -> dict[Any, Any]:
    """A whole configuration may be an argument, and a target gets committed, so secrets are left out."""
    return {
        key if type(key) in (int, bool, float, type(None)) else str(key): (
            None if isinstance(value, str) and _SECRET.search(str(key)) else describe(value)
        )
        for key, value in mapping.items()
    }


def described(value: Any, depth: int = _DEEPEST) -> Any:
    """As a value of ``parts``. Devices become the CPU."""
    kind, inner = type(value), functools.partial(described, depth=depth - 1)
    if isinstance(value, torch.device) or (kind is str and re.fullmatch(r"cuda(:\d+)?", value)):
        return "cpu"
    if value is None or kind in (bool, int, float, str, bytes):
        return value
    if depth <= 0:
        return Missing(f"a {kind.__name__} that is nested too deeply")
    if isinstance(value, np.generic | np.ndarray | torch.Tensor):
        return _array(value)
    if kind.__module__.startswith("omegaconf."):
        return Made(Name("omegaconf", "OmegaConf.create"), (inner(_resolved(value)),))
    if isinstance(value, list | tuple | Mapping) and len(value) > _LONGEST_LIST:
        start = () if isinstance(value, Mapping) else tuple(map(inner, value[:8]))
        return Missing(f"a {kind.__name__} of {len(value):,} entries", len(value), start)
    if kind in (list, tuple, torch.Size):
        return (list if kind is list else tuple)(map(inner, value))
    if isinstance(value, dict) and kind.__module__ in ("builtins", "collections"):
        return _entries(value, inner)
    if isinstance(value, nn.Module | Dataset | Sampler):
        return recipe_of(value, inner)
    if isinstance(value, torch.dtype):
        return Name("torch", str(value).removeprefix("torch."))
    if isinstance(value, os.PathLike):
        return Made(Name("pathlib", "Path"), (os.fsdecode(value),))
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
        return name_of(value)
    return _object(value, functools.partial(described, depth=depth - 2))


def _array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return described(value.item(), 0)
    if np.prod(value.shape) > _LARGEST_ARRAY or "complex" in str(value.dtype):
        return Missing(f"an array of shape {tuple(value.shape)}", len(value) if value.ndim == 1 else None)
    if isinstance(value, np.ndarray):
        return Made(Name("numpy", "array"), (described(value.tolist()), str(value.dtype)))
    return Made(Name("torch", "tensor"), (value.tolist(),), {"dtype": described(value.dtype)})


def _resolved(config: Any) -> Any:
    omegaconf = sys.modules["omegaconf"]
    try:
        return omegaconf.OmegaConf.to_container(config, resolve=True)
    except omegaconf.errors.OmegaConfBaseException:  # Entries that nothing reads may be unset.
        return omegaconf.OmegaConf.to_container(config)


def _object(value: Any, inner: Callable[[Any], Any]) -> Any:
    kind = name_of(type(value))
    if isinstance(kind, Missing):
        return kind
    if isinstance(value, enum.Enum):
        return Name(kind.module, f"{kind.qualname}.{value.name}")
    if isinstance(value, functools.partial):
        return Made(kind, tuple(map(inner, (value.func, *value.args))), _entries(value.keywords, inner))
    if isinstance(value, range):
        return Made(kind, (value.start, value.stop, value.step))
    if isinstance(value, dict):
        return Made(kind, (_entries(value, inner),))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return Made(kind, (), _entries(value._asdict(), inner))
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return Made(kind, (), _entries(vars(value), inner))
    if dataclasses.is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}
        return Made(kind, (), _entries(fields, inner))
    is_plain = hasattr(value, "__dict__") and kind.module.partition(".")[0] not in {*sys.stdlib_module_names, "torch"}
    if is_plain and len(vars(value)) <= _LARGEST_ARRAY:
        return Made(_RESTORED, (kind, _entries(vars(value), inner)))
    return Missing(f"a {kind.qualname}")
