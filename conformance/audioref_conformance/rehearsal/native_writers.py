"""Libraries that open files in C or Rust, where no audit hook sees it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from audioref_conformance.rehearsal.patching import Function, after_import, around


class _Writer(NamedTuple):
    """A function, the place and name of its path, and of its mode if it may also read."""

    module: str
    function: str
    path: tuple[int, str]
    mode: tuple[int, str] | None = None


_WRITERS = (
    _Writer("torch.serialization", "_open_zipfile_writer", (0, "name_or_buffer")),
    _Writer("torch.jit._serialization", "save", (1, "f")),
    _Writer("torch.jit._script", "RecursiveScriptModule.save", (1, "f")),
    _Writer("safetensors", "serialize_file", (1, "filename")),
    _Writer("soundfile", "SoundFile.__init__", (1, "file"), (2, "mode")),
    _Writer("torchaudio", "save", (0, "uri")),
    _Writer("torchcodec.encoders", "AudioEncoder.to_file", (1, "dest")),
    _Writer("av", "open", (0, "file"), (1, "mode")),
    _Writer("h5py", "File.__init__", (1, "name"), (2, "mode")),
    _Writer("sqlite3.dbapi2", "connect", (0, "database")),
    _Writer("pyarrow.parquet", "ParquetWriter.__init__", (1, "where")),
    _Writer("cv2", "imwrite", (0, "filename")),
)


def redirect(to_write: Callable[[Any], Any], to_read: Callable[[Any], Any]) -> None:
    """Have each of them use the path that ``to_write`` or ``to_read`` gives for the one that it is asked for."""
    for writer in _WRITERS:
        _redirect(writer, to_write, to_read)


def _redirect(writer: _Writer, to_write: Callable[[Any], Any], to_read: Callable[[Any], Any]) -> None:
    def call(real: Function, *given: Any, **kwargs: Any) -> Any:
        args, (place, name), choose = list(given), writer.path, to_write
        if writer.mode:
            mode = args[writer.mode[0]] if len(args) > writer.mode[0] else kwargs.get(writer.mode[1])
            choose = to_read if mode in (None, "r", "rb") else to_write
        if len(args) > place:
            args[place] = choose(args[place])
        elif name in kwargs:
            kwargs[name] = choose(kwargs[name])
        return real(*args, **kwargs)

    @after_import(writer.module)
    def install(module: Any) -> None:
        class_name, _, name = writer.function.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if inspect.ismodule(owner) or inspect.isclass(owner):
            around(owner, name)(call)
