"""Finds the subjects in a target: a file, a module, or one of the bundled ones."""

import importlib
import importlib.util
import pickle
import pkgutil
import sys
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from audioref_conformance import peers
from audioref_conformance.engine.blame import describe
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.traits import suggestion
from audioref_conformance.kinds import KIND_NAMES, kind_module

REFERENCE = "reference:all"


@dataclass(frozen=True)
class Target:
    """Where subjects come from.

    Attributes:
        name: As typed: a path, a module, ``peers:NAME``, ``reference:KIND`` or ``faults:KIND``.
        pickled: A list of subjects that the caller already holds. ``name`` is then their file, if they have one.
        modules: The files of the modules that the pickle may name, since pytest imports some that ``import`` can't.
    """

    name: str
    pickled: bytes = field(default=b"", repr=False)
    modules: tuple[tuple[str, str], ...] = ()

    @property
    def known_failure_files(self) -> list[Path]:
        """The reference's own known failures apply without being asked for."""
        scheme, _, kind = self.name.partition(":")
        folder = Path(__file__).parents[1] / "kinds"
        return sorted(folder.glob(f"{'*' if kind == 'all' else kind}/known.toml")) if scheme == "reference" else []


def peer_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(peers.__path__))


def check_exists(target: Target) -> None:
    """Refuse what is plainly missing, before any process starts."""
    scheme, _, name = target.name.partition(":")
    if target.pickled or target.name == REFERENCE or Path(target.name).is_file():
        return
    if scheme in ("reference", "faults") and name:
        kind_module(name)
    elif scheme == "peers":
        if name.replace("-", "_") not in peer_names():
            hint = suggestion(name, peer_names())
            raise UsageError(f"there is no peer {name!r}.{hint} Peers: {', '.join(peer_names())}")
    elif target.name.endswith(".py") or not all(part.isidentifier() for part in target.name.split(".")):
        problem = "is a folder; name a Python file" if Path(target.name).is_dir() else "does not exist"
        raise UsageError(f"target {target.name} {problem}")


def load_subjects(target: Target) -> list[Subject]:
    """Import the target. This runs the user's code and changes ``sys.path``."""
    check_exists(target)
    try:
        if target.pickled:
            return _unpickled(target)
        modules = _modules(target.name)
    except BaseException as error:
        raise UsageError(_import_failure(target.name, error)) from None
    values = [value for module in modules for value in vars(module).values()]
    values += [item for value in values if isinstance(value, list | tuple) for item in value]
    subjects = list(dict.fromkeys(value for value in values if isinstance(value, Subject)))
    if not subjects:
        raise UsageError(
            f"target {target.name} has no subjects. Decorate a function at its top level, such as with "
            "@ac.sampler(); `audioref init KIND` prints an example."
        )
    return subjects


def _modules(name: str) -> list[ModuleType]:
    scheme, _, rest = name.partition(":")
    if Path(name).is_file():
        return [_import_file(Path(name).resolve())]
    if scheme in ("reference", "faults") and rest:
        return [importlib.import_module(kind_module(kind, scheme)) for kind in KIND_NAMES if rest in (kind, "all")]
    if scheme == "peers":
        return [importlib.import_module(f"{peers.__name__}.{rest.replace('-', '_')}")]
    sys.path.insert(0, str(Path.cwd()))
    return [importlib.import_module(name)]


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


def _unpickled(target: Target) -> list[Subject]:
    for name, path in target.modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:
            _execute(name, path)
            for parent in (name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1)):
                sys.modules.setdefault(parent, ModuleType(parent))
    return pickle.loads(target.pickled)


def _import_failure(name: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        missing = error.name.partition(".")[0]
        if name.startswith("peers:"):
            return f"{name} needs {missing}, which isn't installed. Install it with: {peers.install_command(missing)}"
        if f"{name}.".startswith(f"{error.name}.") and not Path(name).is_file():
            return f"target {name} does not exist: it is neither a file nor a module that can be imported"
    return f"target {name} failed to import: {describe(error)}"
