"""The few ways in which text enters the page. Everything from a results file goes through ``escape``."""

import html
import re
from collections.abc import Iterable

from audioref_conformance.report.wording import printable


def escape(value: object) -> str:
    return html.escape(printable(str(value)))


def name(text: str) -> str:
    """An identifier that may break between its words."""
    return "<wbr>".join(map(escape, re.split(r"(?<=[_.])(?=[a-zA-Z])|(?<=[a-z])(?=[A-Z])", text)))


def table(headings: Iterable[str], rows: Iterable[Iterable[str]], style: str = "") -> str:
    """A table that scrolls sideways when it must. Cells are HTML already, and each row's first is its heading."""
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    body = "\n".join(
        f'<tr><th scope="row">{first}</th>{"".join(f"<td>{cell}</td>" for cell in others)}</tr>'
        for first, *others in rows
    )
    return (
        f'<div class="scroll" tabindex="0"><table class="{style}">'
        f"<thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table></div>"
    )


def details(summary: str, body: str, style: str, is_open: bool = False) -> str:
    return f'<details class="{style}"{" open" * is_open}><summary>{summary}</summary>\n{body}</details>'
