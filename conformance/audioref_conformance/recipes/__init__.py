"""What ``audioref init tox`` and ``audioref init github`` print, for the repository in the working directory."""

import importlib.metadata
import importlib.util
import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2

from audioref_conformance.engine.errors import UsageError

__all__ = ["github_workflow", "tox_ini"]

_HERE = Path(__file__).parent
# Each environment's torch, and the torchaudio that goes with it.
_VERSIONS = {
    "torch2.4": ("2.4.1", "2.4.1"),
    "torch2.9": ("2.9.1", "2.9.1"),
    "torch2.14": ("2.14.1", "2.11.1"),
    "torch2.16": ("2.16.0", "2.11.1"),
}


def github_workflow() -> str:
    return (_HERE / "github.yml").read_text(encoding="utf-8")


def tox_ini(targets: Sequence[str], rehearsal: str = "") -> str:
    """With no ``targets``, it takes those that it finds. ``rehearsal`` is what follows ``audioref rehearse``."""
    source, requirements = _own_source(), Path("requirements.txt")
    template = jinja2.Template((_HERE / "tox.ini.jinja").read_text(encoding="utf-8"), trim_blocks=True)
    targets = targets or _targets_here()
    text = template.render(
        rehearsal=_escaped(shlex.join(_split(rehearsal))),
        has_targets=bool(targets) or not rehearsal,
        audioref=_escaped(source),
        is_local="file://" in source,
        versions=_VERSIONS,
        uses_torchaudio=importlib.util.find_spec("torchaudio") is not None,
        has_requirements=requirements.is_file() and not re.search(rb"torch\w*\s*[=<~]", requirements.read_bytes()),
        targets=_escaped(shlex.join(targets or ["my_targets.py"])),
    )
    return f"{text}\n"


def _split(rehearsal: str) -> list[str]:
    try:
        words = shlex.split(rehearsal)
    except ValueError as error:
        raise UsageError(f"--rehearse can't be split into words: {error}") from None
    return words if not words or "--" in words else ["--", *words]


def _own_source() -> str:
    """A requirement for the audioref that is running. It isn't on PyPI, so this names where pip got it from."""
    distribution = importlib.metadata.distribution("audioref")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return f"audioref @ {origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return f"audioref @ {origin['url']}" if origin else f"audioref=={distribution.version}"


def _targets_here() -> list[str]:
    """Files, here or one folder down, that import the suite and decorate something with it."""
    paths = sorted([*Path().glob("*.py"), *Path().glob("[!.]*/*.py")])
    subject = re.compile(rb"(?s)audioref_conformance as (\w+).*@\1\.(?!parametrize)")
    return [path.as_posix() for path in paths if path.is_file() and subject.search(path.read_bytes())]


def _escaped(text: str) -> str:
    """tox would take these for substitutions and comments."""
    return re.sub(r"([{}#])", r"\\\1", text)
