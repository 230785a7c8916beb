"""Turns adapters into the text of a target. A value from the run becomes a literal or a checked name, never code."""

import builtins
import keyword
import math
import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from audioref_conformance.rehearsal.parts import Origin
from audioref_conformance.rehearsal.values import SCRIPT, Code, Made, Missing, Name, code, values_in
from audioref_conformance.rehearsed import needs_of
from audioref_conformance.report.wording import printable

HELPERS = "audioref_conformance.rehearsed"

_WIDTH = 120
# What the file and the adapters' own code call their variables.
_OWN_NAMES = {
    *("ac", "sys", "torch", "script", "FOLDER", "module", "forward", "x", "result", "wave", "path", "paths", "mask"),
    *("dim", "size", "stages", "dropout", "data_init", "revival", "lengths", "budget", "world_size", "rank", "seed"),
    *("shuffle", "sample_rate", "n_fft", "win_length", "hop_length", "n_mels"),
}


class Unfit(Exception):
    """The run's evidence doesn't settle an adapter. The message says what is missing."""


@dataclass
class Adapter:
    """``body`` has its lines. With a reason why it is ``unfit``, it is written as a stub."""

    kind: str
    name: str
    where: str
    parameters: Sequence[str] = ()
    body: list[Code] = field(default_factory=list)
    traits: dict[str, Any] = field(default_factory=dict)
    remark: str = ""
    unfit: str = ""


def identifier(name: str) -> str:
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        raise Unfit(f"{name!r} is no name that Python can import")
    return name


class Source:
    """Writes values, and gathers the imports that they need. ``taken`` are the names of the file's adapters."""

    def __init__(self, origin: Origin, taken: Iterable[str] = ()) -> None:
        self._origin, self._taken = origin, {*_OWN_NAMES, *vars(builtins), *taken}
        self._imported: dict[tuple[str, str], str] = {}
        self._defined: set[str] = set()

    def expression(self, value: Any, indent: int = 0, used: int = 0) -> str:
        """``used`` is how much of the line stands before it, beyond the ``indent``."""
        if isinstance(value, Code):
            before = used + len(value.text.partition("{")[0])
            depth = indent + len(value.text) - len(value.text.lstrip())
            return value.text.format(*(self.expression(each, depth, before) for each in value.values))
        if isinstance(value, Name):
            return self._name(value)
        if isinstance(value, Missing):
            return "..."
        if isinstance(value, Made | list | tuple | dict):
            opening, entries, closing = self._parts(value, indent + 4)
            line = f"{opening}{', '.join(entries)}{',' * (isinstance(value, tuple) and len(value) == 1)}{closing}"
            if indent + used + len(line) < _WIDTH and "\n" not in line:
                return line
            if isinstance(value, list | tuple) and all(type(each) in (int, float, str) for each in value):
                entries = _packed(entries, _WIDTH - indent - 5)
            rows = "".join(f"{' ' * (indent + 4)}{entry},\n" for entry in entries)
            return f"{opening}\n{rows}{' ' * indent}{closing}"
        return _literal(value)

    def _parts(self, value: Any, indent: int) -> tuple[str, list[str], str]:
        def after(start: str, each: Any) -> str:
            return start + self.expression(each, indent, len(start))

        if isinstance(value, dict):
            return "{", [after(f"{_literal(key)}: ", each) for key, each in value.items()], "}"
        if not isinstance(value, Made):
            opening, closing = "[]" if isinstance(value, list) else "()"
            return opening, [after("", each) for each in value], closing
        odd = {key: each for key, each in value.kwargs.items() if not key.isidentifier() or keyword.iskeyword(key)}
        named = [after(f"{key}=", each) for key, each in value.kwargs.items() if key not in odd]
        entries = [*(after("", each) for each in value.args), *named, *([after("**", odd)] if odd else [])]
        return f"{self._name(value.maker)}(", entries, ")"

    def _name(self, name: Name) -> str:
        first, dot, rest = identifier(name.qualname).partition(".")
        if name.module == SCRIPT:
            self._defined.add(first)
            return f"script.{name.qualname}"
        if name.module in ("builtins", "torch"):
            return "torch." * (name.module == "torch") + name.qualname
        key, local = (identifier(name.module), first), first
        while key not in self._imported and local in self._taken:
            local += "_"
        self._taken.add(self._imported.setdefault(key, local))
        return self._imported[key] + dot + rest

    def function(self, adapter: Adapter) -> str:
        decorator = self.expression(Made(Name("builtins", f"ac.{adapter.kind}"), (), adapter.traits), used=1)
        lines = [f"@{decorator}", f"def {adapter.name}({', '.join(adapter.parameters)}):"]
        lines += [f"    with {self._name(Name(HELPERS, 'working_in'))}(FOLDER):"]
        lines += [f"        {self.expression(line, 8)}".rstrip() for line in adapter.body or [code("...")]]
        return "\n".join(lines)

    def imports(self) -> list[str]:
        """For all that has been written. The script's own definitions come last."""
        loading = [self._definitions()] if self._defined else []
        by_module: dict[str, list[str]] = {}
        for (module, name), local in sorted(self._imported.items()):
            by_module.setdefault(module, []).append(name + f" as {local}" * (local != name))
        return [f"from {module} import {', '.join(names)}" for module, names in by_module.items()] + loading

    def _definitions(self) -> str:
        origin, names = self._origin, self._defined
        if not os.path.isfile(origin.script):
            raise Unfit("it is defined in a script that is no file")
        needed = sorted(needs_of(Path(origin.script), names)[1] & origin.variables.keys())
        variables = {name: origin.variables[name] for name in needed if _is_data(origin.variables[name])}
        arguments = (_path(origin.script, origin.folder), sorted(names), variables, *filter(None, [origin.package]))
        return self.expression(code("script = {}", Made(Name(HELPERS, "definitions"), arguments)), 4)

    def opening(self, file: Path | None) -> str:
        """All that comes before the adapters of ``file``. Call it after they have been written."""
        origin, imports = self._origin, self.imports()
        folder = code("Path({})", origin.folder)
        if file and file.is_relative_to(origin.folder):  # So that it still works in another checkout.
            folder = code("Path(__file__).resolve().parents[{}]", len(file.relative_to(origin.folder).parts) - 1)
        paths = [code("str({})", _path(path, origin.folder)) for path in origin.paths]
        own = [line for line in imports if line.startswith(f"from {HELPERS} ")]
        users = [f"    {line}" for line in imports if line not in own and line != "from pathlib import Path"]
        lines = [
            '"""Written by `audioref rehearse --write-targets`. Run `audioref check` on this file.\n',
            'The arguments are those of the run. A later rehearsal may replace it, unless you change that line.\n"""\n',
            "import sys\nfrom pathlib import Path\n\nimport torch\n\nimport audioref_conformance as ac",
            *own,
            "\n# The script's working directory, and where it imported from.",
            self.expression(code("FOLDER = {}", folder)),
            self.expression(code("sys.path[:0] = {}", paths)),
            *(["\nwith working_in(FOLDER):", *users] if users else []),
        ]
        return "\n".join(lines)


def _packed(entries: list[str], width: int) -> list[str]:
    rows = entries[:1]
    for entry in entries[1:]:
        rows[-1:] = [f"{rows[-1]}, {entry}"] if len(rows[-1]) + len(entry) + 2 <= width else [rows[-1], entry]
    return rows


def _is_data(value: Any) -> bool:
    return not any(isinstance(each, Missing) or getattr(each, "module", "") == SCRIPT for each in values_in(value))


def _path(path: str, folder: str) -> Code:
    if Path(path).is_relative_to(folder):
        return code("FOLDER") if path == folder else code("FOLDER / {}", os.path.relpath(path, folder))
    return code("Path({})", path)


def _literal(value: Any) -> str:
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if value is not None and type(value) not in (bool, int, float, str, bytes):
        raise Unfit(f"a {type(value).__name__} can't be written as data")
    text = repr(value)
    return f'"{text[1:-1]}"' if type(value) is str and not re.search("['\"]", value) else text


def _comment(text: str, wrap: bool = True) -> str:
    lines = printable(text).splitlines()
    lines = [row for line in lines for row in textwrap.wrap(line, _WIDTH - 2)] if wrap else lines
    return "\n".join(f"# {line}".rstrip() for line in lines)


def target(origin: Origin, adapters: Sequence[Adapter], file: Path | None = None) -> str:
    source = Source(origin, [adapter.name for adapter in adapters])
    source.expression(Name(HELPERS, "working_in"))
    blocks = [
        f"{_comment(f'{each.where}. {each.remark}')}\n{source.function(each)}" for each in adapters if not each.unfit
    ]
    stubs = [_stub(origin, each) for each in adapters if each.unfit]
    return "\n\n\n".join([source.opening(file), *blocks, *stubs]) + "\n"


def _stub(origin: Origin, adapter: Adapter) -> str:
    reason = f"Not written: {adapter.where}.\nWhy: {adapter.unfit}.\n`audioref init {adapter.kind}` shows the form."
    try:
        source = Source(origin, [adapter.name])
        function = source.function(adapter)
        draft = "\n".join(["", *source.imports(), "", function]) if adapter.body else ""
    except Unfit:
        draft = ""
    return "\n".join(filter(None, [_comment(reason), _comment(draft, wrap=False)]))
