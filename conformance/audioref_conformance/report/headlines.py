"""What is wrong, in plain words, and which failures follow from another. headlines.toml holds both."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from audioref_conformance.engine.results import Result

T = TypeVar("T")


class _Tables(msgspec.Struct):
    """Each by kind, and then by a requirement's name."""

    headlines: dict[str, dict[str, str]]
    explains: dict[str, dict[str, list[str]]]


TABLES = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Tables)
# How the engine words the end of a call, and the headline for it.
_ENDINGS = {
    r"raised (\w+)": r"It raises \1.",
    r"hung: rank": "The ranks hang, waiting for one another.",
    r"hung": "It hangs.",
    r"crashed": "It crashes its process.",
    r"was stopped": "It fills the machine's memory.",
}
_WHO = r"(?:rank \d+ of \d+ |a second interpreter |a process without a GPU )?"
_LONGEST_HEADLINE = 200


def stops_the_run(result: Result) -> bool:
    """Whether the subject raised, hung or crashed."""
    return bool(_ending(result))


def rule_headline(result: Result) -> str:
    """The words for a breach of the rule. An exception or a hang says nothing about the rule that met it."""
    is_breach = result.status in ("fail", "known") and not result.cause
    return (result.headline or _entry(TABLES.headlines, result.id) or "") if is_breach else ""


def headline(result: Result) -> str:
    if result.unexpected_pass:
        return "A known failure now passes."
    line = result.message.partition("\n")[0] or result.id
    # A name, as in "forward returned None" or "x.wav is cut", would be misspelt with a capital.
    line = re.sub(r"^(the|a|an|it|its|in|on|rank|with|after)(?= )", lambda word: word[0].capitalize(), line)
    shortened = line if len(line) <= _LONGEST_HEADLINE else f"{line[:_LONGEST_HEADLINE]}…"
    return _ending(result) or rule_headline(result) or shortened


def explains(first: Result, second: Result) -> bool:
    """Whether ``second`` is to be expected once ``first`` has failed. A hazard never stands for a wrong result."""
    are_breaches = all(each.status == "fail" and not each.cause for each in (first, second))
    is_as_grave = first.level == "must" or second.level == "should"
    return are_breaches and is_as_grave and second.id.partition(".")[2] in (_entry(TABLES.explains, first.id) or ())


def _ending(result: Result) -> str:
    for pattern, words in _ENDINGS.items():
        if result.cause and (found := re.match(_WHO + pattern, result.message)):
            return found.expand(words)
    return ""


def _entry(table: dict[str, dict[str, T]], requirement_id: str) -> T | None:
    kind, _, name = requirement_id.partition(".")
    # Someone else's kind may mean another thing by a shared name.
    return table.get(kind, {}).get(name, table["shared"].get(name)) if kind in TABLES.headlines else None
