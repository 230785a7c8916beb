"""Adds a run's failures to a known-failures file, and tells which of its entries do nothing."""

import glob
from collections.abc import Collection
from pathlib import Path

import tomli_w

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.known import SCHEMA, KnownFailure, parse_known
from audioref_conformance.engine.results import FIRST_CALL, Run
from audioref_conformance.report.files import explain_write_errors, is_stream, write_whole
from audioref_conformance.report.wording import printable

# Each pair is the name of a subject and the id of one of its requirements.
Planned = Collection[tuple[str, str]]
_HEADING = f"schema = {SCHEMA}\n"


def check_extendable(path: Path) -> None:
    with explain_write_errors(path):
        if path.exists() and not is_stream(path):
            _entries_before(path.read_bytes(), path)


def add_failures(path: Path, run: Run) -> None:
    """Appends an entry for each failure that the file doesn't list by now. What it holds stays, byte for byte."""
    import fcntl  # Windows has none, and the commands that run no checks work there.

    if is_stream(path):
        write_whole(path, _HEADING + _new_tables([], run))
        return
    with explain_write_errors(path), path.open("a+b", buffering=0) as file:
        # Runs that end together, as under `tox -p`, take turns.
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        held = file.read()
        text = ("" if held.strip() else _HEADING) + _new_tables(_entries_before(held, path), run)
        unwritten = text.replace("\n", "\r\n" if b"\r\n" in held else "\n").encode()
        try:
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
        except OSError:
            file.truncate(len(held))
            raise


def unmatched(known: Collection[KnownFailure], planned: Planned) -> list[str]:
    """A sentence for each entry that names no requirement of any subject."""
    idle = (entry for entry in known if not any(entry.matches(*pair) for pair in planned))
    return [f"{entry.origin} ({entry.subject}, {entry.id}) matches nothing in these targets" for entry in idle]


def outdated_globs(known: Collection[KnownFailure], planned: Planned, run: Run) -> list[str]:
    """A sentence for each entry whose id is a glob, and under which all was checked and nothing fails any more."""
    sentences = []
    for entry in (entry for entry in known if entry.is_glob):
        matched = sum(entry.matches(*pair) for pair in planned)
        statuses = [r.status for s in run.subjects for r in s.results if entry.matches(s.name, r.id)]
        if len(statuses) == matched and "pass" in statuses and set(statuses) <= {"pass", "not_applicable"}:
            sentences.append(
                f"{entry.origin} ({entry.subject}, {entry.id}) passes unexpectedly: nothing under it fails"
            )
    return sentences


def _entries_before(held: bytes, path: Path) -> list[KnownFailure]:
    """Refuses a file that would not be valid with one more table at its end."""
    if not held.strip():
        return []
    entries = parse_known(held, path)
    try:
        parse_known(held + _table("subject", "id", "reason").encode(), path)
    except UsageError:
        raise UsageError(f"can't add to {path}: write its entries as [[known]] tables, not as one list") from None
    return entries


def _new_tables(listed: Collection[KnownFailure], run: Run) -> str:
    tables = {}
    for subject in run.subjects:
        for result in subject.results:
            failed = result.status in ("fail", "known") and result.example != FIRST_CALL
            if failed and not any(entry.matches(subject.name, result.id) for entry in listed):
                first_line = result.finding.partition("\n")[0]
                reason = result.known_reason or f"Not yet looked into: {first_line[:200]}"
                tables[subject.name, result.id] = _table(glob.escape(subject.name), result.id, reason)
    return "".join(tables.values())


def _table(subject: str, requirement_id: str, reason: str) -> str:
    return "\n[[known]]\n" + tomli_w.dumps({"subject": subject, "id": requirement_id, "reason": printable(reason)})
