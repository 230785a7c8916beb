import ast
import functools
import graphlib
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import audioref
import audioref_conformance as ac
from audioref_conformance.kinds import KIND_NAMES
from audioref_conformance.report.spec import spec_pages

SUITE, REFERENCE = Path(ac.__file__).parent, Path(audioref.__file__).parent
DOCS = Path(__file__).parents[3] / "docs"
ROOTS = SUITE, REFERENCE, DOCS.parent / "benchmarks" / "audioref_benchmarks"
# "" is the package itself, which templates import and the recorder names in a string.
MAY_IMPORT = {
    "expectations": {"engine"},
    "traces": {"engine", "expectations"},
    "laws": {"engine", "expectations", "traces"},
    "rehearsed": set(),
    "rehearsal": {"engine", "expectations", "traces", "laws", "rehearsed", ""},
    "kinds": {"engine", "expectations", "traces", "laws", "rehearsal", ""},
    "report": {"engine", "kinds"},
}


def imports(path):
    """Every module that the file may import: also by `from package import module`, relatively, or by a string."""
    root = next(root for root in ROOTS if path.is_relative_to(root))
    package = ".".join(path.relative_to(root.parent).parts[:-1])
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Constant) and re.fullmatch(r"audioref_conformance[\w.]*", str(node.value)):
            names.add(node.value)
    return names


def importers(paths, *packages):
    return [path for path in paths for name in imports(path) if any(f"{name}.".startswith(f"{p}.") for p in packages)]


def test_the_reference_imports_nothing_of_the_suite():
    assert importers(REFERENCE.rglob("*.py"), "audioref_conformance", "pytest", "hypothesis") == []


def test_no_requirement_imports_the_reference():
    assert {path.name for path in importers((SUITE / "kinds").rglob("*.py"), "audioref")} == {
        "baseline.py",
        "faults.py",
        "reference.py",
        "template.py",
    }


def test_the_engine_imports_nothing_else_of_the_suite():
    names = {name for path in (SUITE / "engine").rglob("*.py") for name in imports(path)}
    own = {name for name in names if name.startswith("audioref_conformance")}
    assert own
    assert {name for name in own if not name.startswith("audioref_conformance.engine")} == set()


@functools.cache
def import_graph():
    """The modules of ours that each module imports, also inside functions."""
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for root in ROOTS
        for path in root.rglob("*.py")
    }
    return {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)} & paths.keys() - {module}
        for module, path in paths.items()
    }


def test_no_module_of_the_suite_or_the_benchmarks_imports_itself_through_others():
    graph = {module: names for module, names in import_graph().items() if module.partition(".")[0] != "audioref"}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(("layer", "allowed"), MAY_IMPORT.items())
def test_imports_run_one_way(layer, allowed):
    def layer_of(module):
        package, _, rest = module.partition(".")
        return rest.partition(".")[0] if package == "audioref_conformance" else package

    used = {layer_of(name) for module, names in import_graph().items() if layer_of(module) == layer for name in names}
    assert used - {layer, "audioref"} <= allowed


@pytest.mark.parametrize("name", KIND_NAMES)
def test_a_kind_is_exported_and_imports_no_other_kinds_requirements(name):
    kind = getattr(ac, name)
    assert name in ac.__all__
    folders = {other: next(SUITE.glob(f"kinds/*/{other}")) for other in KIND_NAMES}
    own = folders.pop(name)
    others = [
        f"audioref_conformance.kinds.{folder.parent.name}.{other}.requirements" for other, folder in folders.items()
    ]
    assert importers(own.rglob("*.py"), *others) == []
    assert all(id_ in kind.requirements for hint in kind.hints for id_ in hint.after)


@pytest.mark.parametrize("package", [audioref, audioref.compat, ac])
def test_every_export_exists(package):
    assert all(getattr(package, name) is not None and name in dir(package) for name in package.__all__)


def test_the_links_in_the_docs_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for path in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / path).exists(), f"{page.name} links to {path}"


def test_loading_everything_needs_no_soundfile_and_changes_no_global_state():
    code = """if True:
        import logging, random, sys, numpy, torch
        sys.modules["soundfile"] = sys.modules["soxr"] = None
        def state():
            rngs = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
            return rngs, torch.get_num_threads(), logging.root.level, list(logging.root.handlers)
        before = state()
        from audioref_conformance.engine.plan import plan_subjects
        from audioref_conformance.engine.targets import REFERENCE, Target, load_subjects
        assert plan_subjects(Target(REFERENCE), load_subjects(Target(REFERENCE)))
        assert state() == before
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_spec_pages_are_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in (DOCS / "spec").iterdir()}
    assert written == spec_pages(), "run: python -m audioref_conformance.report.spec docs/spec"
