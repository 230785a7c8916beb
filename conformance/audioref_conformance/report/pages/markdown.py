"""Results as GitHub-flavoured Markdown, for a pull request or a page of documentation."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from audioref_conformance.engine.figures import duration, number
from audioref_conformance.report.pages.findings import Card, Finding, Findings, Hint
from audioref_conformance.report.pages.loading import Results
from audioref_conformance.report.pages.timings import Benchmarks, Group, figure, spread
from audioref_conformance.report.pages.verdicts import MARKS, Grid, Row, Verdicts, counted, state, tally
from audioref_conformance.report.wording import printable

# GitHub refuses a comment of more than 65,536 characters.
_FINDINGS_BUDGET, _HINTS_BUDGET = 30_000, 5_000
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
    if _is_inert(line):
        return line
    ticks = _fence(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _code_in_html(value: str) -> str:
    # A blank line would end the HTML block, and Markdown would start again inside the text.
    return f"<code>{html.escape(printable(' '.join(value.split())))}</code>"


def _text_in_html(value: str) -> str:
    """GitHub also finds mentions and addresses in HTML."""
    line = " ".join(printable(value).split())
    return line if _is_inert(line) else _code_in_html(line)


def _is_inert(line: str) -> bool:
    return bool(_INERT.fullmatch(line)) and "www." not in line.lower()


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None) -> str:
    rule = ["--:" if numbers_from is not None and place >= numbers_from else "---" for place in range(len(headings))]
    # A pipe ends its cell even inside code.
    lines = ([cell.replace("|", "\\|") for cell in row] for row in (headings, rule, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _conformance(verdicts: Verdicts) -> Iterator[str]:
    labels, findings = verdicts.labels, Findings(verdicts)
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
    if findings.cards:
        yield "### Findings"
        yield from _within(_FINDINGS_BUDGET, list(_cards(findings.cards, len(labels))), "more finding")
    if findings.hints:
        yield "### Hints"
        yield from _within(_HINTS_BUDGET, [_hint(each, len(labels)) for each in findings.hints], "more hint")
    yield "### Requirements"
    yield from (_kind(kind, rows) for kind, rows in verdicts.kinds.items())


def _within(budget: int, blocks: Sequence[str], noun: str) -> Iterator[str]:
    """As many blocks as fit in ``budget`` characters, and then a count of the others."""
    for position, block in enumerate(blocks):
        if (budget := budget - len(block)) < 0:
            yield f"The HTML report has {counted(len(blocks) - position, noun)}."
            return
        yield block


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_MESSAGE else text[:_LONGEST_MESSAGE] + "…"


def _hint(hint: Hint, column_count: int) -> str:
    where = f" on {_text('; '.join(hint.labels))}" if len(hint.labels) < column_count else ""
    return f"- Subject {_text(hint.subject.name)}{where}: {_text(_cut(hint.text))} ({', '.join(map(_text, hint.ids))})"


def _mark(key: str) -> str:
    return f"**{MARKS[key]}**" if key in ("fail", "error") else MARKS[key]


def _cards(cards: Sequence[Card], column_count: int) -> Iterator[str]:
    """One block for each card. The first of a section carries its heading."""
    for section, members in itertools.groupby(cards, lambda card: card.section):
        for position, card in enumerate(members):
            lines = [f"{MARKS[state(card.result)]} <b>{_text_in_html(card.headline)}</b>"]
            lines += [_text_in_html(_cut(card.harm))] if card.harm else []
            lines += [_where(finding, column_count) for finding in card.findings]
            content = printable("\n\n".join(_facts(finding, len(card.findings) > 1) for finding in card.findings))
            fence = _fence(content, 3)
            heading = "" if position else f"#### {section}\n\n"
            yield heading + _folded("<br>".join(lines), f"{fence}text\n{content}\n{fence}")


def _where(finding: Finding, column_count: int) -> str:
    level = f" ({finding.result.level})" if len(finding.ids) == 1 else ""
    line = f"{_code_in_html(finding.subject.name)} {_code_in_html(finding.title)}{level}"
    if len(finding.by_column) < column_count:
        line += f" on {_code_in_html('; '.join(finding.by_column))}"
    return line + "".join(f" Hint: {_code_in_html(_cut(hint))}" for hint in finding.hints)


def _facts(finding: Finding, names_subject: bool) -> str:
    result, following, blocked, _ = finding.variants[0]
    facts = [
        ("subject", finding.subject.name if names_subject else ""),
        ("example", result.example),
        ("found", result.message),
        *((f"also fails {other.id}", other.finding) for other in following),
        ("known", result.known_reason),
        ("tier", result.tier),
    ]
    lines = [f"{term}: {_cut(text)}" for term, text in facts if text]
    lines += [f"rerun: {result.rerun}"] if result.rerun else []
    lines += [f"Also blocks: {', '.join(blocked)}"] if blocked else []
    return "\n".join(lines)


def _kind(kind: str, rows: Sequence[Row]) -> str:
    """The requirements that pass on every subject and environment share one line."""
    grid = Grid(rows)
    lines = [[_text(id_), *map(_cell, cells)] for id_, cells in grid.mixed.items()]
    if count := len(grid.uniform):
        lines.append([f"{count} more" if lines else f"all {count}", *[MARKS["pass"]] * len(grid.subjects)])
    totals = ", ".join(f"{MARKS[key]} {count}" for key, count in grid.totals.items())
    table = _table(["Requirement", *(_text(subject.name) for subject in grid.subjects)], lines)
    passes = (result for row in rows for result in row.results.values() if result.status == "pass")
    tiers = "; ".join(dict.fromkeys(result.tier for result in passes if result.tier))
    body = f"{table}\n\nPassed on: {_text(tiers)}." if tiers else table
    return _folded(f"{_code_in_html(kind)}: {totals}", body)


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
            yield from map(_text, group.notes)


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
