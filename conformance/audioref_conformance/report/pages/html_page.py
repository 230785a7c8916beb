"""The whole page, in one file that needs neither a network nor a script."""

from importlib import resources

from audioref_conformance.report.pages.html_timings import benchmark_section
from audioref_conformance.report.pages.html_verdicts import VerdictSections
from audioref_conformance.report.pages.loading import Results
from audioref_conformance.report.pages.verdicts import Verdicts

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>audioref report</title>
"""


def render_html(results: Results) -> str:
    """The same results always give the same text."""
    top = ""
    sections: dict[str, str] = {}
    if results.runs:
        verdicts = Verdicts(results.runs)
        conformance = VerdictSections(verdicts)
        top = f'<p class="headline">{verdicts.headline}</p>\n{conformance.overview()}'
        sections |= conformance.sections()
    if results.benchmarks:
        sections["Benchmarks"] = benchmark_section(results.benchmarks)
    links = "".join(f'<a href="#{title.lower()}">{title}</a>' for title in sections if len(sections) > 1)
    body = "\n".join(f'<section id="{t.lower()}"><h2>{t}</h2>\n{html}</section>' for t, html in sections.items())
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return (
        f"{_HEAD}<style>\n{style}</style>\n</head>\n<body>\n"
        f"<header><h1>audioref report</h1><nav>{links}</nav></header>\n"
        f"<main>\n{top}\n{body}\n</main>\n</body>\n</html>\n"
    )
