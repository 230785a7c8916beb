"""Results as plain text."""

import re
import textwrap
from collections.abc import Sequence

from audioref_conformance.engine.results import Result, Run
from audioref_conformance.report.headlines import headline

LABELS = {
    "pass": "PASS",
    "fail": "FAIL",
    "known": "KNOWN",
    "not_applicable": "N/A",
    "skipped": "SKIP",
    "error": "ERROR",
}
INDENT = " " * 6

# Control characters would drive a terminal, and neither they nor lone surrogates may stand in XML.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def describe_result(subject: str, result: Result) -> str:
    """For a result that stands alone, as under pytest."""
    lead = [headline(result), result.harm] if result.status == "fail" else []
    evidence = describe_evidence(subject, result, hints=[result.hint], rerun=result.status == "fail")
    return "\n".join([*map(printable, lead), evidence])


def describe_evidence(
    subject: str, result: Result, blocked: Sequence[str] = (), hints: Sequence[str] = (), rerun: bool = False
) -> str:
    """``blocked`` are the ids of the other results that met the same exception or hang."""
    label = "XPASS" if result.unexpected_pass else LABELS[result.status]
    heading = f"{label:<5} {result.id} ({result.level})  {subject}" + (f"  [{result.tier}]" if result.tier else "")
    lines = [result.finding]
    lines += [textwrap.fill(f"also blocks: {', '.join(blocked)}", 110, subsequent_indent="  ")] if blocked else []
    lines += [f"hint: {hint}" for hint in hints if hint]
    lines += [f"rerun: {result.rerun}"] if rerun else []
    lines += [f"known: {result.known_reason}"] if result.status == "known" else []
    return printable("\n".join([heading, *(textwrap.indent(line, INDENT) for line in lines if line)]))


def describe_summary(run: Run) -> str:
    counts = run.summary
    levels = [result.level for result in run.results if result.status == "fail"]
    split = f" ({levels.count('must')} must, {levels.count('should')} should)" if levels else ""
    parts = [f"{counts['pass']} passed", f"{counts['fail']} failed{split}"]
    others = {
        "known": counts["known"],
        "passed unexpectedly": sum(result.unexpected_pass for result in run.results),
        "not applicable": counts["not_applicable"],
        "skipped": counts["skipped"],
        "in error": counts["error"],
    }
    parts += [f"{count} {label}" for label, count in others.items() if count]
    return f"Checked {counts['checked']}/{counts['total']}: {', '.join(parts)}."
