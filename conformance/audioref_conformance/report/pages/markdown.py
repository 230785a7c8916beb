"""Results as GitHub-flavoured Markdown, for a pull request or a page of documentation."""

import re
from collections.abc import Iterable, Iterator, Sequence

from audioref_conformance.report.pages.html_text import escape
from audioref_conformance.report.pages.loading import Results
from audioref_conformance.report.pages.timings import Benchmarks, Group, duration, figure, number, spread
from audioref_conformance.report.pages.verdicts import MARKS, Finding, Grid, Row, Verdicts, counted, state, tally
from audioref_conformance.report.wording import printable

# GitHub refuses a comment of more than 65,536 characters.
_FINDINGS_BUDGET = 30_000
_LONGEST_MESSAGE = 1_000
# Text that no renderer takes for markup, a link, a mention or an emoji code.
_INERT = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ .,;=+/()%×'?-]|:(?= ))*")


def render_markdown(results: Results) -> str:
    blocks = [*_conformance(Verdicts(results.runs))] if results.runs else []
    blocks += _benchmarks(results.benchmarks) if results.benchmarks else []
    return "\n\n".join(blocks) + "\n"


def _text(value: str) -> str:
    """``value`` on one line: as it is where that is safe, and else as code."""
    line = " ".join(printable(value).split())
    if _INERT.fullmatch(line) and "www." not in line.lower():
        return line
    ticks = _fence(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _code_in_html(value: str) -> str:
    # A blank line would end the HTML block, and Markdown would start again inside the text.
    return f"<code>{escape(' '.join(value.split()))}</code>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None) -> str:
    rule = ["--:" if numbers_from is not None and place >= numbers_from else "---" for place in range(len(headings))]
    # A pipe ends its cell even inside code.
    lines = ([cell.replace("|", "\\|") for cell in row] for row in (headings, rule, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _conformance(verdicts: Verdicts) -> Iterator[str]:
    labels = [column.label for column in verdicts.columns]
    yield "## Conformance"
    yield f"**{verdicts.headline}**"
    totals = ([_text(column.label), *tally(column.results.values()).values()] for column in verdicts.columns)
    yield _table(["Environment", *tally([])], totals, numbers_from=1)
    if verdicts.differences:
        yield "### Differences"
        yield _table(
            ["Requirement", "Subject", *map(_text, labels)],
            (
                [_text(row.id), _text(row.subject.name)]
                + [_mark(state(row.results[label])) if label in row.results else "not run" for label in labels]
                for row in verdicts.differences
            ),
        )
    elif len(labels) > 1:
        yield "Wherever two environments ran the same check, they agree."
    if verdicts.findings:
        yield "### Findings"
        budget = _FINDINGS_BUDGET
        for position, finding in enumerate(verdicts.findings):
            block = _finding(finding, len(labels))
            if (budget := budget - len(block)) < 0:
                yield f"The HTML report has {counted(len(verdicts.findings) - position, 'more finding')}."
                break
            yield block
    yield "### Requirements"
    yield from (_kind(kind, rows) for kind, rows in verdicts.kinds.items())


def _mark(key: str) -> str:
    return f"**{MARKS[key]}**" if key in ("fail", "error") else MARKS[key]


def _finding(finding: Finding, column_count: int) -> str:
    result = finding.result
    level = f" ({result.level})" if len(finding.ids) == 1 else ""
    summary = f"{MARKS[state(result)]} {_code_in_html(finding.title)}{level} {_code_in_html(finding.subject.name)}"
    if len(finding.by_column) < column_count:
        summary += f" on {_code_in_html('; '.join(finding.by_column))}"
    facts = {
        "example": result.example,
        "found": result.message,
        "harm": result.harm if result.status in ("fail", "known") else "",
        "known": result.known_reason,
        "tier": result.tier,
    }
    lines = [f"{term}: {t[:_LONGEST_MESSAGE]}{'…' * (len(t) > _LONGEST_MESSAGE)}" for term, t in facts.items() if t]
    content = printable("\n".join(lines + [f"rerun: {result.rerun}"] * bool(result.rerun)))
    fence = _fence(content, 3)
    return _folded(summary, f"{fence}text\n{content}\n{fence}")


def _kind(kind: str, rows: Sequence[Row]) -> str:
    """The requirements that pass on every subject and environment share one line."""
    grid = Grid(rows)
    lines = [[_text(id_), *map(_cell, cells)] for id_, cells in grid.mixed.items()]
    if count := len(grid.uniform):
        lines.append([f"{count} more" if lines else f"all {count}", *[MARKS["pass"]] * len(grid.subjects)])
    worst = [state(row.worst) for row in rows]
    totals = ", ".join(f"{MARKS[key]} {worst.count(key)}" for key in MARKS if key in worst)
    table = _table(["Requirement", *(_text(subject.name) for subject in grid.subjects)], lines)
    passes = (result for row in rows for result in row.results.values() if result.status == "pass")
    tiers = "; ".join(dict.fromkeys(result.tier for result in passes if result.tier))
    return _folded(f"{_code_in_html(kind)}: {totals}", table + f"\n\nPassed on: {_text(tiers)}." * bool(tiers))


def _cell(row: Row | None) -> str:
    return " / ".join(_mark(key) for key in MARKS if key in row.states) if row else "not run"


def _benchmarks(runs: Sequence[Benchmarks]) -> Iterator[str]:
    yield "## Benchmarks"
    yield (
        "Times are medians, ± half the range between the quartiles. A ratio is the row's time over the baseline's in "
        "the same run, so above 1× is slower. A limit times the core of the work alone; a fused kernel can beat it."
    )
    for run in runs:
        yield f"Measured on: {_text(run.machine)}." + ("" if run.timings else " No benchmark was timed.")
        for group in run.groups:
            yield f"### {_text(group.title)}"
            yield _group(group)


def _group(group: Group) -> str:
    headings = ["Case", "Contender", "Time", f"÷ {group.baseline_name}", *map(_text, group.figure_labels)]
    rows = []
    for case in group.cases:
        for timing in case.timings:
            ratio = case.ratio(timing)
            rows.append(
                [
                    _text(case.title) if timing is case.timings[0] else "",
                    _text(timing.contender) + (f" ({timing.role})" if timing.role in ("limit", "subject") else ""),
                    f"{duration(timing.median)} {spread(timing)}".strip(),
                    f"{number(ratio.value)}×" if ratio else "",
                    *(_text(figure(timing.figures.get(label))) for label in group.figure_labels),
                ]
            )
    used = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    return _table([headings[p] for p in used], ([row[p] for p in used] for row in rows), numbers_from=used.index(2))
