"""Reads from the script's source what a few steps can't show: what it means to do, or will do later."""

import ast
import functools
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from audioref_conformance.rehearsal import lines

_COUNTS = re.compile(r"[%<>]|(epoch|step|iter)\w* in ")
_NO_SCHEDULER = re.compile(r"(opt|scaler|prof|ema)(?!.*sched)", re.IGNORECASE)


@functools.cache
def _nodes_of(file: str) -> list[Any]:
    """Outer ones first."""
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:
        return []


def _spans(first: Any, last: Any, line: int) -> bool:
    return first.lineno <= line <= last.end_lineno


@functools.cache
def calls_at(place: lines.Place) -> list[tuple[str, ast.Call]]:
    """Each with the last name of what it calls."""
    calls = [node for node in _nodes_of(place[0]) if isinstance(node, ast.Call) and _spans(node, node, place[1])]
    return [(ast.unparse(call.func).rpartition(".")[2], call) for call in calls]


@functools.cache
def keeps_dropout_on(place: lines.Place) -> bool:
    """Whether the dropout there is told to train by something other than the module's mode alone."""
    for name, call in calls_at(place):
        given = [*call.args[2:3], *(each.value for each in call.keywords if each.arg in ("training", "train"))]
        if "dropout" in name and given and not re.fullmatch(r"[\w.]*training", ast.unparse(given[0])):
            return True
    return False


def restarts_loader() -> bool:
    """Whether the pass that begins now is one of an endless series, which hides its ends from the training loop."""
    for frame in lines.frames():
        if lines.is_users(file := frame.f_code.co_filename) or frame.f_code.co_flags & inspect.CO_GENERATOR:
            loops = (ast.While, ast.For) if frame.f_code.co_flags & inspect.CO_GENERATOR else ()
            for node in _nodes_of(file):
                at_end = isinstance(node, ast.ExceptHandler) and "StopIteration" in ast.unparse(node.type or node)
                if (at_end or isinstance(node, loops)) and _spans(node.body[0], node.body[-1], frame.f_lineno):
                    return True
    return False


def scheduler_steps(files: Iterable[str]) -> tuple[str, str]:
    """A line that steps a scheduler only at certain counts, and one that does so with no condition. Empty for none."""
    nodes = [(file, node) for file in files for node in _nodes_of(file)]
    counted = ((file, node.lineno) for file, node in nodes if _steps_by_count(node))
    blocks = ((file, node.body) for file, node in nodes if isinstance(node, ast.For | ast.While | ast.FunctionDef))
    plain = (
        (file, each.lineno)
        for file, body in blocks
        for each in body
        if isinstance(each, ast.Expr) and _only_steps_schedulers(each)
    )
    return next(map(lines.shown, counted), ""), next(map(lines.shown, plain), "")


def _steps_by_count(node: ast.AST) -> bool:
    if isinstance(node, ast.Dict):  # As Lightning is told.
        return bool(re.search(r"'frequency': (?!1\b)", ast.unparse(node)))
    # Beside an optimiser's step, the count is that of accumulation.
    return isinstance(node, ast.If) and bool(_COUNTS.search(ast.unparse(node.test))) and _only_steps_schedulers(node)


def _only_steps_schedulers(node: ast.AST) -> bool:
    called = [ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)]
    steps = [name for name in called if name.endswith(".step")]
    return bool(steps) and not any(map(_NO_SCHEDULER.search, steps))


@functools.cache
def ignores_index(kind: Any) -> bool:
    """Whether a dataset's ``__getitem__`` never reads its index, or draws another in its place."""
    try:
        function: Any = ast.parse(textwrap.dedent(inspect.getsource(kind.__getitem__))).body[0]
        index = function.args.args[1].arg
    except (AttributeError, IndexError, OSError, SyntaxError, TypeError):
        return False
    for statement in function.body:
        uses = {type(node.ctx) for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id == index}
        if uses:
            return ast.Load not in uses
    return not hasattr(kind, "__getitems__")
