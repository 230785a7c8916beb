"""Finds the subjects in a target: a file, a module, or one of the bundled ones."""

import importlib
import importlib.util
import pickle
import sys
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from audioref_conformance.engine.blame import describe
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.kind import Kind, Subject
from audioref_conformance.engine.registry import check_kind_exists, kind_names, load_kind, load_plugins, usable_kinds

REFERENCE = "reference:all"


@dataclass(frozen=True)
class Target:
    """Where subjects come from.

    Attributes:
        name: As typed: a path, a module, ``reference:KIND``, ``faults:KIND``, or another name for ``module``.
        pickled: A list of subjects that the caller already holds. ``name`` is then their file, if they have one.
        modules: The files of the modules that the pickle may name, since pytest imports some that ``import`` can't.
        module: The module that ``name`` stands for, if it is a bundled one.
        distributions: For the libraries that ``module`` may lack, the names under which pip knows them.
    """

    name: str
    pickled: bytes = field(default=b"", repr=False)
    modules: tuple[tuple[str, str], ...] = ()
    module: str = ""
    distributions: tuple[tuple[str, str], ...] = ()


def check_exists(target: Target) -> None:
    """Refuse what is plainly missing, before any process starts."""
    scheme, _, name = target.name.partition(":")
    if target.pickled or target.module or target.name == REFERENCE or Path(target.name).is_file():
        return
    if scheme in ("reference", "faults") and name:
        check_kind_exists(name)
    elif target.name.endswith(".py") or not all(part.isidentifier() for part in target.name.split(".")):
        problem = "is a folder; name a Python file" if Path(target.name).is_dir() else "does not exist"
        raise UsageError(f"target {target.name} {problem}")


def load_subjects(target: Target) -> list[Subject]:
    """Import the target. This runs the user's code and changes ``sys.path``."""
    subjects = list(dict.fromkeys(value for value in _contents(target) if isinstance(value, Subject)))
    if not subjects:
        raise UsageError(
            f"target {target.name} has no subjects. Decorate a function at its top level, such as with "
            "@ac.sampler(); `audioref init KIND` prints an example."
        )
    _check_names(target, [subject.kind for subject in subjects])
    return subjects


def load_kinds(target: Target) -> list[Kind]:
    """Import the target, and give the kinds that it defines or uses."""
    values = (value.kind if isinstance(value, Subject) else value for value in _contents(target))
    kinds = list(dict.fromkeys(value for value in values if isinstance(value, Kind)))
    _check_names(target, kinds)
    return kinds


def _check_names(target: Target, kinds: list[Kind]) -> None:
    by_name: dict[str, Kind] = {}
    for kind in kinds:
        holder = load_kind(kind.name) if kind.name in kind_names() else by_name.setdefault(kind.name, kind)
        if holder is not kind:
            raise UsageError(f"target {target.name} defines a kind {kind.name!r}, but that name is taken")


def _contents(target: Target) -> list[object]:
    """What stands at the target's top level, alone or in a list."""
    check_exists(target)
    load_plugins()
    scheme, _, name = target.name.partition(":")
    if scheme in ("reference", "faults") and name and not Path(target.name).is_file():
        kinds = usable_kinds() if name == "all" else [load_kind(name)]
        return [subject for kind in kinds for subject in (kind.faults if scheme == "faults" else kind.references)]
    try:
        if target.pickled:
            return _unpickled(target)
        values = list(vars(_imported(target)).values())
    except BaseException as error:
        raise UsageError(_import_failure(target, error)) from None
    return values + [item for value in values if isinstance(value, list | tuple) for item in value]


def _imported(target: Target) -> ModuleType:
    if target.module:
        return importlib.import_module(target.module)
    if Path(target.name).is_file():
        return _import_file(Path(target.name).resolve())
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(target.name)


def _import_file(path: Path) -> ModuleType:
    """Import it under its own name where possible, so that spawned DataLoader workers find its classes."""
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    # Last, so that a package's own modules don't hide installed ones.
    sys.path += [str(path.parent), str(Path.cwd())]
    if path.suffix == ".py" and "." not in path.stem and parts[0] not in {*sys.modules, *sys.builtin_module_names}:
        module = importlib.import_module(".".join(parts))
        if module.__file__ and Path(module.__file__).resolve() == path:
            return module
    return _execute(f"audioref_target_{path.stem.replace('.', '_')}", str(path))


def _execute(name: str, path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, path))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _unpickled(target: Target) -> list[object]:
    for name, path in target.modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:
            _execute(name, path)
            for parent in (name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1)):
                sys.modules.setdefault(parent, ModuleType(parent))
    return pickle.loads(target.pickled)


def _import_failure(target: Target, error: BaseException) -> str:
    name = target.name
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = error.name.partition(".")[0]
        if target.module:
            distribution = dict(target.distributions).get(missing, missing.replace("_", "-"))
            return f"{name} needs {missing}, which isn't installed. Install it with: pip install {distribution}"
        if f"{name}.".startswith(f"{error.name}.") and not Path(name).is_file():
            return f"target {name} does not exist: it is neither a file nor a module that can be imported"
    return f"target {name} failed to import: {describe(error)}"
