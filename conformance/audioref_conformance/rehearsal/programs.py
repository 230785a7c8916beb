"""What the shell's common file programs are about to do, since scripts often run them through ``os.system``."""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

_REMOVE = {"rm": "delete", "rmdir": "delete", "mv": "rename"}
_WRITE_ALL, _WRITE_LAST = {"mkdir", "touch", "tee"}, {"cp", "mv", "ln"}
_SEPARATORS = {";", "&&", "||", "|", "&"}


def effects(event: str, args: tuple[Any, ...]) -> Iterator[tuple[str, str]]:
    """For the audit event of a started program, pairs of an action ("delete", "rename" or "write") and a path."""
    if event == "os.system":
        commands, folder = _commands(os.fsdecode(args[0])), "."
    else:
        words, folder = [os.fsdecode(word) for word in args[1]], os.fsdecode(args[2] or ".")
        commands = _commands(words[2]) if len(words) > 2 and words[0].endswith("sh") and words[1] == "-c" else [words]
    for words in commands:
        if words[:1] == ["cd"] and len(words) > 1:
            folder = os.path.join(folder, words[1])
        yield from _effects_of(words, folder)


def _commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word in _SEPARATORS:
                commands.append([])
            else:
                commands[-1].append(os.path.expanduser(word))
    except ValueError:  # The shell will refuse it too.
        return []
    return commands


def _effects_of(words: Sequence[str], folder: str) -> Iterator[tuple[str, str]]:
    redirections = [place for place, word in enumerate(words[:-1]) if word in (">", ">>", "&>")]
    yield from (("write", os.path.join(folder, words[place + 1])) for place in redirections)
    program = os.path.basename(words[0]) if words else ""
    named = [os.path.join(folder, word) for word in words[1 : min(redirections, default=None)] if word[:1] != "-"]
    operands = [path for name in named for path in glob.glob(name) or [name]]
    if program in _WRITE_LAST and len(operands) > 1:
        *operands, target = operands
        into = [os.path.join(target, os.path.basename(source.rstrip("/"))) for source in operands]
        yield from (("write", path) for path in (into if os.path.isdir(target) else [target]))
    if program in _REMOVE:
        yield from ((_REMOVE[program], path) for path in operands)
    elif program in _WRITE_ALL:
        yield from (("write", path) for path in operands if not os.path.isdir(path))
