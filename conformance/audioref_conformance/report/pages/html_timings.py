"""The page's section on benchmarks."""

from collections.abc import Sequence

from audioref_conformance.report.pages.charts import LogAxis, Series, growth_chart, ratio_axis, ratio_strip
from audioref_conformance.report.pages.html_text import details, escape, name
from audioref_conformance.report.pages.timings import Benchmarks, Group, duration, figure, number, spread
from audioref_conformance.report.pages.verdicts import counted

_KEY = (
    "Times are medians, ± half the range between the quartiles. A ratio is a row's time over the baseline's on the "
    "same case in the same run: left of the heavy line is faster, and the bar spans the ratios that the quartiles "
    "allow. A limit, drawn hollow, times the core of the work alone; a fused kernel can beat it. "
    "Axes are logarithmic."
)


def benchmark_section(runs: Sequence[Benchmarks]) -> str:
    parts = [f'<p class="quiet">{_KEY}</p>']
    for position, run in enumerate(runs):
        parts.append(f"<h3>{escape(run.machine)} <small>{escape(run.source)}</small></h3>")
        # With one file for each torch version, only the first starts open.
        is_open = all(earlier.machine == run.machine for earlier in runs[:position])
        parts += [_group(group, is_open) for group in run.groups] or ["<p>No benchmark was timed.</p>"]
    return "\n".join(parts)


def _group(group: Group, is_open: bool) -> str:
    series = Series(group.timings)
    charts = "".join(growth_chart(series, *panel) for panel in group.growth())
    summary = f'<b>{escape(group.title)}</b> <span class="quiet">{counted(len(group.cases), "case")}</span>'
    body = _ratios(group, series) + (f'<div class="figures">{charts}</div>' if charts else "")
    return details(summary, body, "kind", is_open)


def _ratios(group: Group, series: Series) -> str:
    ratios = [ratio for case in group.cases for timing in case.timings if (ratio := case.ratio(timing))]
    axis = LogAxis([0.5, 2, *(bound for ratio in ratios for bound in (ratio.low, ratio.high))])
    headings = ["Contender", "Time", *[f"÷ {group.baseline_name}", ratio_axis(axis)] * bool(ratios)]
    headings += map(escape, group.figure_labels)
    bodies = []
    for case in group.cases:
        lines = [f'<tr><th class="case" scope="rowgroup" colspan="{len(headings)}">{escape(case.title)}</th></tr>']
        for timing in case.timings:
            ratio = case.ratio(timing)
            cells = [f'<td>{duration(timing.median)} <span class="quiet spread">{spread(timing)}</span></td>']
            if ratios:
                cells.append(f"<td>{f'{number(ratio.value)}×' if ratio else ''}</td>")
                cells.append(f'<td class="plot">{ratio_strip(axis, series, timing, ratio)}</td>')
            cells += [f"<td>{escape(figure(timing.figures.get(label)))}</td>" for label in group.figure_labels]
            heading = f'{name(timing.contender)} <span class="level">{timing.role}</span>'
            lines.append(f'<tr><th scope="row">{heading}</th>{"".join(cells)}</tr>')
        bodies.append(f"<tbody>{''.join(lines if case.title else lines[1:])}</tbody>")
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    rows = "\n".join(bodies)
    table = f'<table class="numbers times"><thead><tr>{head}</tr></thead>{rows}</table>'
    return f'<div class="scroll" tabindex="0">{table}</div>'
