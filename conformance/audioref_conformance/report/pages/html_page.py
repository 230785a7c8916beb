"""The whole page, in one file that needs neither a network nor a script. Its markup is in templates/."""

import re

import jinja2
from markupsafe import Markup

from audioref_conformance.engine import figures
from audioref_conformance.report.pages import evidence, timeline, timing_charts, timings, verdicts
from audioref_conformance.report.pages.findings import Findings
from audioref_conformance.report.pages.loading import Results
from audioref_conformance.report.wording import printable


def _breakable(identifier: str) -> Markup:
    """Lets a line break between its words. ``Markup.join`` escapes them."""
    return Markup("<wbr>").join(re.split(r"(?<=[_.])(?=[a-zA-Z])|(?<=[a-z])(?=[A-Z])", identifier))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    breakable=_breakable,
    counted=verdicts.counted,
    duration=figures.duration,
    figure=timings.figure,
    number=figures.number,
    percent="{:.1%}".format,
    spread=timings.spread,
    state=verdicts.state,
)
_TEMPLATES.globals.update(
    EvidencePlot=evidence.EvidencePlot,
    Grid=verdicts.Grid,
    GrowthPlot=timing_charts.GrowthPlot,
    Timeline=timeline.Timeline,
    MARKS=verdicts.MARKS,
    MEANINGS=verdicts.MEANINGS,
    ratio_axis=timing_charts.ratio_axis,
    tally=verdicts.tally,
)


def render_html(results: Results) -> str:
    """The same results always give the same text."""
    conformance = verdicts.Verdicts(results.runs)
    rehearsals = [subject for _, run in results.runs for subject in run.subjects if subject.seen]
    page = _TEMPLATES.get_template("page.html")
    return printable(
        page.render(
            verdicts=conformance, findings=Findings(conformance), rehearsals=rehearsals, benchmarks=results.benchmarks
        )
    )
