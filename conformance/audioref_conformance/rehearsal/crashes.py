"""Tells of the exception that ends a process, whichever launcher catches and prints it."""

import linecache
import re
import sys
import traceback
from collections.abc import Callable
from typing import Any

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Crashed
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, after_import, around

_LONGEST_TEXT = 600

listeners: list[Callable[[BaseException], None]] = []


def watch() -> None:
    # An audit hook, since scripts replace sys.excepthook.
    sys.addaudithook(lambda event, args: _tell(args[2]) if event == "sys.excepthook" else None)

    @around(sys, "exit")
    def exit_from_handler(real: Function, code: object = None) -> None:
        if code and (error := sys.exc_info()[1]):  # As Hydra and torch's spawn do.
            _tell(error)
        real(code)

    @after_import("multiprocessing.process")
    def watch_children(module: Any) -> None:
        @around(module.BaseProcess, "run")
        def run(real: Function, process: Any) -> None:
            try:
                real(process)
            except Exception as error:
                _tell(error)
                raise


def _tell(error: BaseException) -> None:
    if not isinstance(error, Exception):
        return
    for listener in listeners:
        listener(error)
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    text = str(error).strip()
    if "DataLoader worker process" in text:  # A worker's frames are only in the text.
        places += [(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', text)]
        text = text.splitlines()[-1].removeprefix(f"{type(error).__name__}: ")
    place = lines.nearest(reversed(places))
    cause = f"{type(error).__name__}: {text[:_LONGEST_TEXT]}".removesuffix(": ")
    if place[0]:
        cause += f"\n  at {lines.shown(place)}: {linecache.getline(*place).strip()}"
    types = tuple(base.__name__ for base in type(error).__mro__)
    tell(Crashed(types, cause, lines.shown(place), _is_unsimulated(error)))


def _is_unsimulated(error: BaseException) -> bool:
    simulated = sys.modules.get("audioref_conformance.engine.simulated")
    if simulated is None or not simulated.is_on():
        return False
    if isinstance(error, simulated.NotSimulated) or simulated.needs_real_gpu(str(error)):
        return True
    earlier = error.__cause__ or error.__context__
    return "simulated devices can't run" in str(error) or (earlier is not None and _is_unsimulated(earlier))
