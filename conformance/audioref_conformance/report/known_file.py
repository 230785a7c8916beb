"""Adds a run's failures to a known-failures file, and tells which of its entries do nothing."""

import glob
from collections.abc import Collection, Sequence
from pathlib import Path

import tomli_w

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.known import SCHEMA, KnownFailure, parse_known, read_known
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.results import FIRST_CALL, Run
from audioref_conformance.report.wording import printable


def text_to_extend(path: Path) -> str:
    """The file as it is, so that its comments and reasons stay; or the beginning of a new one."""
    if not (path.is_file() and path.stat().st_size):
        return f"schema = {SCHEMA}\n"
    read_known(path)
    text = path.read_text(encoding="utf-8-sig").rstrip("\n") + "\n"
    try:
        parse_known(text + _table("subject", "id", "reason"), path)
    except UsageError:
        raise UsageError(f"can't add to {path}: write its entries as [[known]] tables, not as one list") from None
    return text


def with_failures(text: str, path: Path, run: Run) -> str:
    """``text``, with an entry for each failure that it doesn't list yet."""
    listed, tables = parse_known(text, path), {}
    for subject in run.subjects:
        for result in subject.results:
            failed = result.status in ("fail", "known") and result.example != FIRST_CALL
            if failed and not any(entry.matches(subject.name, result.id) for entry in listed):
                first_line = result.finding.partition("\n")[0]
                reason = result.known_reason or f"Not yet looked into: {first_line[:200]}"
                tables[subject.name, result.id] = _table(glob.escape(subject.name), result.id, reason)
    return text + "".join(tables.values())


def unmatched(known: Collection[KnownFailure], plans: Sequence[SubjectPlan]) -> list[str]:
    """A sentence for each entry that names no requirement of any subject."""
    idle = (k for k in known if not any(k.matches(plan.name, rule.id) for plan in plans for rule in plan.rules))
    return [f"{entry.origin} ({entry.subject}, {entry.id}) matches nothing in these targets" for entry in idle]


def outdated_globs(known: Collection[KnownFailure], plans: Sequence[SubjectPlan], run: Run) -> list[str]:
    """A sentence for each entry whose id is a glob, and under which all was checked and nothing fails any more."""
    sentences = []
    for entry in (entry for entry in known if entry.is_glob):
        planned = sum(entry.matches(plan.name, rule.id) for plan in plans for rule in plan.rules)
        statuses = [r.status for s in run.subjects for r in s.results if entry.matches(s.name, r.id)]
        if len(statuses) == planned and "pass" in statuses and set(statuses) <= {"pass", "not_applicable"}:
            sentences.append(
                f"{entry.origin} ({entry.subject}, {entry.id}) passes unexpectedly: nothing under it fails"
            )
    return sentences


def _table(subject: str, requirement_id: str, reason: str) -> str:
    return "\n[[known]]\n" + tomli_w.dumps({"subject": subject, "id": requirement_id, "reason": printable(reason)})
