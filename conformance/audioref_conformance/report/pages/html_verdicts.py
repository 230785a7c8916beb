"""The page's sections on conformance."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from audioref_conformance.engine.results import Result
from audioref_conformance.report.pages.html_text import details, escape, name, table
from audioref_conformance.report.pages.verdicts import (
    MARKS,
    MEANINGS,
    Finding,
    Grid,
    Row,
    Verdicts,
    counted,
    remarks,
    state,
    tally,
)

_ABSENT = '<span class="quiet">not run</span>'


class VerdictSections:
    def __init__(self, verdicts: Verdicts) -> None:
        self.verdicts = verdicts
        self.labels = [column.label for column in verdicts.columns]
        self.anchors = {
            (finding.subject, id_, label): f"finding-{number}"
            for number, finding in enumerate(verdicts.findings, 1)
            for id_ in finding.ids
            for label in finding.by_column
        }

    def overview(self) -> str:
        rows = []
        for column in self.verdicts.columns:
            facts = ", ".join(f"{key} {value}" for key, value in column.environment.items() if key != "torch")
            label = f"{escape(column.label)}<small>{escape(facts)}</small>"
            rows.append([label, *map(_count, tally(column.results.values()).values())])
        return table(["Environment", *tally([])], rows, "numbers")

    def sections(self) -> dict[str, str]:
        """HTML by title."""
        sections = {"Differences": self._differences()} if len(self.labels) > 1 else {}
        if self.verdicts.findings:
            sections["Findings"] = "\n".join(self._finding(*each) for each in enumerate(self.verdicts.findings, 1))
        legend = "".join(f"<li>{_mark(key)} {meaning}</li>" for key, meaning in MEANINGS.items())
        kinds = "\n".join(self._kind(kind, rows) for kind, rows in self.verdicts.kinds.items())
        return sections | {"Requirements": f'<ul class="legend">{legend}</ul>\n{kinds}'}

    def _differences(self) -> str:
        if not self.verdicts.differences:
            return "<p>Wherever two environments ran the same check, they agree.</p>"
        rows = [
            [
                f"{name(row.id)} {_level(row.worst)}<small>{name(row.subject.name)}</small>",
                *(self._link(row, label, explain=True) if label in row.results else _ABSENT for label in self.labels),
            ]
            for row in self.verdicts.differences
        ]
        return table(["Requirement and subject", *map(escape, self.labels)], rows)

    def _finding(self, number: int, finding: Finding) -> str:
        result, everywhere = finding.result, len(finding.by_column) == len(self.labels)
        only = "" if everywhere else f' <span class="quiet">on {escape("; ".join(finding.by_column))}</span>'
        level = _level(result) if len(finding.ids) == 1 else ""
        gist = (result.message or result.known_reason).partition("\n")[0]
        summary = (
            f"{_mark(state(result))} <b>{name(finding.title)}</b> {level} <code>{name(finding.subject.name)}</code>"
            f'{only}<span class="gist">{escape(gist)}</span>'
        )
        facts = []
        for variant, labels in finding.variants:
            facts.append(("Ran on", "p", "; ".join(labels) + (f" ({variant.tier})" if variant.tier else "")))
            facts += [("Example", "pre", variant.example), ("Found", "pre", variant.message)]
        facts += [
            ("Rule", "p", result.rule if result.status != "error" else ""),
            ("Harm", "p", result.harm if result.status in ("fail", "known") else ""),
            ("Known", "p", result.known_reason),
            ("Affects", "p", ", ".join(finding.ids) if len(finding.ids) > 1 else ""),
            *(("Rerun", "kbd", rerun) for rerun in dict.fromkeys(each.rerun for each, _ in finding.variants)),
        ]
        body = "".join(f"<dt>{term}</dt><dd><{tag}>{escape(text)}</{tag}></dd>" for term, tag, text in facts if text)
        # A link to something inside a closed <details> opens it.
        return details(summary, f'<dl id="finding-{number}">{body}</dl>', f"finding {state(result)}")

    def _kind(self, kind: str, rows: Sequence[Row]) -> str:
        grid, is_short = Grid(rows), len(self.verdicts.kinds) <= 2
        if is_short or not (grid.mixed and grid.uniform):
            body = self._matrix(kind, grid, grid.mixed | grid.uniform)
        else:
            folded = f"Passed on every subject: {counted(len(grid.uniform), 'more requirement')}"
            body = self._matrix(kind, grid, grid.mixed) + details(
                folded, self._matrix(kind, grid, grid.uniform), "notes"
            )
        notes = "".join(
            f"<li>{_mark(key)} <code>{name(subject)}</code> {escape(reason)}"
            f"<small>{escape(', '.join(id_.removeprefix(kind + '.') for id_ in ids))}</small></li>"
            for (subject, key, reason), ids in remarks(rows).items()
        )
        body += details("What was not checked, and other remarks", f"<ul>{notes}</ul>", "notes") if notes else ""
        counts = Counter(state(row.worst) for row in rows)
        totals = " ".join(_mark(key, f" {counts[key]}") for key in MARKS if counts[key])
        summary = f'<b>{escape(kind)}</b> <span class="quiet">{counted(len(grid.subjects), "subject")}</span>'
        is_open = is_short or bool(counts["fail"] or counts["error"])
        return details(f'{summary}<span class="totals">{totals}</span>', body, "kind", is_open)

    def _matrix(self, kind: str, grid: Grid, by_id: dict[str, list[Row | None]]) -> str:
        lines = []
        for id_, cells in by_id.items():
            result, short = next(filter(None, cells)).worst, id_.removeprefix(f"{kind}.")
            heading = f'<span title="{escape(result.rule)}">{escape(short)}</span> {_level(result)}'
            lines.append([heading, *(self._cell(row) if row else _ABSENT for row in cells)])
        return table(["Requirement", *(name(subject.name) for subject in grid.subjects)], lines, "matrix")

    def _cell(self, row: Row) -> str:
        """One mark where the environments agree, and else one for each group of them."""
        groups = defaultdict(list)
        for label, result in row.results.items():
            groups[state(result)].append(label)
        marks = []
        for labels in sorted(groups.values(), key=len):
            where = [] if len(labels) == len(self.labels) else [label.removeprefix("torch ") for label in labels]
            if len(groups) == 2 and len(row.results) == len(self.labels) and len(where) > len(self.labels) / 2:
                where = ["elsewhere"]
            notes = [*where, *dict.fromkeys(filter(None, (row.results[label].tier for label in labels)))]
            marks.append(self._link(row, labels[0]) + (f"<small>{escape('; '.join(notes))}</small>" if notes else ""))
        return "".join(marks)

    def _link(self, row: Row, label: str, explain: bool = False) -> str:
        result = row.results[label]
        if state(result) not in ("pass", "skipped", "not_applicable"):
            return f'<a href="#{self.anchors[row.subject, row.id, label]}">{_mark(state(result))}</a>'
        reason = f"<small>{escape(result.message)}</small>" if explain and result.status != "pass" else ""
        return _mark(state(result)) + reason


def _mark(key: str, suffix: str = "") -> str:
    return f'<span class="mark {key}">{MARKS[key]}{suffix}</span>'


def _level(result: Result) -> str:
    return f'<span class="level {result.level}">{result.level}</span>'


def _count(text: str) -> str:
    return f'<span class="quiet">{text}</span>' if text == "0" else text
