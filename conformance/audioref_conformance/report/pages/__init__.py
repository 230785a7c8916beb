"""Saved results as one self-contained HTML page, or as Markdown."""

from audioref_conformance.report.pages.html_page import render_html
from audioref_conformance.report.pages.loading import Results, load_results, results_from_run
from audioref_conformance.report.pages.markdown import render_markdown

__all__ = ["Results", "load_results", "render_html", "render_markdown", "results_from_run"]
