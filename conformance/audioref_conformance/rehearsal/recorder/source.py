"""Reads from the script's source what a few steps can't show: what it means to do, or will do later."""

import ast
import functools
import inspect
import linecache
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

from audioref_conformance.rehearsal import lines

_COUNTS = re.compile(r"[%<>]|(epoch|step|iter)\w* in ")
_NO_SCHEDULER = re.compile(r"(opt|scaler|prof|ema)(?!.*sched)", re.IGNORECASE)
_VALIDATION = re.compile(r"(?<![a-z])(val|valid|validate|validation|eval|evaluate|evaluation|dev)(?![a-z])")
_NO_UPDATE = {"eval", "to", "cuda", "requires_grad_"}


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


def may_leave_loop() -> bool:
    """Whether the loop that begins a pass now could leave it early. Only a plain ``for`` is known not to."""
    for frame in lines.frames():
        code = frame.f_code
        if lines.is_machinery(code.co_filename):
            continue
        loops = [node for node in _nodes_of(code.co_filename) if isinstance(node, ast.For)]
        loop = next((each for each in loops if _spans(each, each.iter, frame.f_lineno)), None)
        if loop is None or not {"islice", "takewhile"}.isdisjoint(code.co_names) or "zip(" in ast.unparse(loop.iter):
            return True
        if any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in ast.walk(loop)):
            return True
        if not code.co_flags & inspect.CO_GENERATOR:
            return False
    return True


def is_validating(training: Mapping[CodeType, set[int]]) -> bool:
    """Whether the script says so, in the name of a function that is running or of what a loop goes over.

    ``training`` has the lines that have led to a backward pass, as in a function called ``cross_validate``.
    """
    for frame in lines.frames():
        code, line = frame.f_code, frame.f_lineno
        if lines.is_users(code.co_filename) and line not in training.get(code, ()):
            names = [_looped_over((code.co_filename, line)), code.co_name * (code not in training)]
            if any(_VALIDATION.search(name) and not re.search("train|range", name) for name in names):
                return True
    return False


@functools.cache
def _looped_over(place: lines.Place) -> str:
    loops = [node for node in _nodes_of(place[0]) if isinstance(node, ast.For) and _spans(node, node, place[1])]
    return ast.unparse(loops[-1].iter) if loops else ""


def users_files() -> list[str]:
    """Those that have been imported."""
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
    return [file for file in dict.fromkeys(files) if file and file.endswith(".py") and lines.is_users(file)]


def _nodes_mentioning(word: str, files: Iterable[str]) -> list[tuple[str, Any]]:
    return [(file, node) for file in files if word in "".join(linecache.getlines(file)) for node in _nodes_of(file)]


def _is_call_of(name: str, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(name)


def averaging_of_weights(files: Iterable[str]) -> str:
    """A line that sums the ranks' parameters, and not their gradients. Empty for none."""
    for file, node in _nodes_mentioning("all_reduce", files):
        one_by_one = isinstance(node, ast.For) and re.search("param|state_dict", ast.unparse(node.iter))
        as_one = isinstance(node, ast.If | ast.FunctionDef) and "parameters_to_vector" in ast.unparse(node)
        if (one_by_one or as_one) and ".grad" not in ast.unparse(node):
            for part in ast.walk(node):
                if isinstance(part, ast.Call) and _is_call_of("all_reduce", part):
                    return lines.shown((file, part.lineno))
    return ""


def never_updates(variable: str, files: Iterable[str]) -> bool:
    """Whether the script sets this variable once, and then only calls, moves, saves and restores its model."""
    nodes = [node for _, node in _nodes_mentioning(variable, files)]
    uses = [node for node in nodes if variable in (getattr(node, "id", None), getattr(node, "attr", None))]
    harmless = {use for node in nodes for use in _left_unchanged_by(node)}
    return [type(use.ctx) for use in uses if use not in harmless] == [ast.Store]


def _left_unchanged_by(node: Any) -> Iterator[ast.AST]:
    """The expressions whose models this one uses without updating them."""
    if isinstance(node, ast.Call):
        yield node.func
    if isinstance(node, ast.Attribute) and node.attr in _NO_UPDATE:
        yield node.value
    # A state_dict's tensors can be written to, unless it goes straight into a checkpoint.
    if isinstance(node, ast.Dict) or _is_call_of("save", node):
        parts: list[Any] = list(ast.walk(node))
        yield from (part.func.value for part in parts if _is_call_of(".state_dict", part))
    if _is_call_of(".load_state_dict", node) and any(isinstance(each, ast.Subscript) for each in node.args):
        yield node.func.value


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
