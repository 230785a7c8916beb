"""A ``load_state_dict`` that loads all of a quantiser's state or none of it."""

import traceback
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

FORMAT_VERSION = 1


@dataclass
class _Load:
    """A load under way: the state before it, and how long torch's lists of complaints were then."""

    before: list[tuple[nn.Module, str, Tensor, Tensor]]
    errors: list[str]
    earlier_errors: int
    earlier_keys: int


class LoadsWhole(nn.Module):
    """A module that goes back to its old state if torch objects to any of its entries, or its submodules'.

    Torch copies each entry that fits before it raises, which would leave new ages and flags on old codes.
    """

    _load: _Load | None = None

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_post_hook(_undo_if_failed)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        before = []
        for path, tensor in [*self.named_parameters(), *self.named_buffers()]:
            owner, _, name = path.rpartition(".")
            if name == "format_version" and isinstance(version := state_dict.get(prefix + path), Tensor):
                _check_version(prefix + path, int(version))
            before.append((self.get_submodule(owner), name, tensor, tensor.detach().clone()))
        self._load = _Load(before, error_msgs, len(error_msgs), len(missing_keys) + len(unexpected_keys))
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )


def _check_version(key: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(f"{key} is {version}; this audioref reads up to {FORMAT_VERSION}")


def _undo_if_failed(module: LoadsWhole, keys: Any) -> None:
    load, module._load = module._load, None
    if load is None:
        return
    wrong_keys = len(keys.missing_keys) + len(keys.unexpected_keys) > load.earlier_keys
    if len(load.errors) > load.earlier_errors or (wrong_keys and _is_strict()):
        with torch.no_grad():
            for owner, name, tensor, values in load.before:
                setattr(owner, name, tensor.copy_(values))  # With assign=True, torch has put another tensor there.


def _is_strict() -> bool:
    """The ``strict`` of the running ``load_state_dict``. Torch tells modules and hooks True, whatever it was."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is nn.Module.load_state_dict.__code__:
            return bool(frame.f_locals["strict"])
    return False
