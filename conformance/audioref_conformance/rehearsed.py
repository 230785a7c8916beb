"""What the targets of ``audioref rehearse --write-targets`` call. Users keep those files, so these names stay."""

import ast
import contextlib
import dis
import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


@contextlib.contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """The script's working directory, for a block or a decorated function."""
    outer = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(outer)


def listing(rows: Iterable[str], name: str) -> str:
    """The path of a new list file that has these lines."""
    path = Path(tempfile.mkdtemp(), name)
    path.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")
    return str(path)


def restored(kind: type, attributes: dict[str, Any]) -> Any:
    """An object such as a configuration, without a call of its constructor."""
    made: Any = object.__new__(kind)
    vars(made).update(attributes)
    return made


def definitions(script: Path, names: Collection[str], variables: dict[str, Any], package: str = "") -> ModuleType:
    """The classes and functions of a script that ``names`` lists, without running the rest of it.

    They get the imports, definitions and literal constants that they use. Any other global comes from ``variables``.
    """
    module = sys.modules[f"rehearsed_{script.stem}"] = ModuleType(f"rehearsed_{script.stem}")
    vars(module).update(variables, __file__=str(script), __package__=package)
    statements, _ = needs_of(script, names)
    exec(compile(ast.Module(statements, []), script, "exec"), vars(module))
    return module


def needs_of(script: Path, names: Collection[str]) -> tuple[list[ast.stmt], set[str]]:
    """The statements that define ``names`` and all that those use; and the globals that none of them defines."""
    everything = ast.parse(script.read_bytes(), script).body
    harmless = {each: _names(each, script, "STORE_NAME") for each in everything if _only_defines(each)}
    chosen: set[ast.stmt] = {each for each in harmless if isinstance(each, ast.ImportFrom) and _affects_all(each)}
    wanted = set(names)
    while more := {each for each, defined in harmless.items() if defined & wanted} - chosen:
        chosen |= more
        wanted = wanted.union(*(_names(each, script, "LOAD_NAME", "LOAD_GLOBAL") for each in more))
    return [each for each in harmless if each in chosen], wanted.difference(*(harmless[each] for each in chosen))


def _affects_all(statement: ast.ImportFrom) -> bool:
    return statement.module == "__future__" or statement.names[0].name == "*"


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Try):
        return all(isinstance(each, ast.Import | ast.ImportFrom) for each in statement.body)
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        return not any(isinstance(node, ast.Name | ast.Call) for node in ast.walk(statement.value))
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef)


def _names(statement: ast.stmt, script: Path, *operations: str) -> set[str]:
    """What it stores at the top level, or what it loads at any depth."""
    blocks = [compile(ast.Module([statement], []), script, "exec")]
    for block in blocks if "STORE_NAME" not in operations else ():
        blocks.extend(constant for constant in block.co_consts if isinstance(constant, CodeType))
    return {step.argval for block in blocks for step in dis.get_instructions(block) if step.opname in operations}
