"""The text of a user's table or list file. This is the one place where bytes become text."""

import json
import os
import stat

_ADVICE = (
    "Save it as UTF-8, or name its encoding with encoding=. "
    "Excel on Windows writes encoding='cp1252' for Western languages"
)
_NOT_TEXT = "A workbook, a Parquet file or a compressed file must be saved as CSV first"


def read_text(path: str, encoding: str | None = None) -> str:
    """The file's text, with "\\n" ending its lines. Without ``encoding`` it must be UTF-8, UTF-16 or UTF-32."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # reading a pipe could wait for ever
        raise ValueError(f"{path} is not a regular file")
    with open(path, "rb") as file:
        data = file.read()
    try:
        # JSON allows just the encodings of Unicode, so its module can tell them apart, and knows no others.
        text = data.decode(encoding or json.detect_encoding(data))
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        advice = _NOT_TEXT if b"\0" in data else _ADVICE
        raise ValueError(f"{path}, line {line} is not {encoding or 'Unicode'} text. {advice}") from None
    text = text.rstrip("\0\x1a")  # padding, and the end-of-file mark of DOS
    if "\0" in text:
        raise ValueError(f"{path} is not text: it holds NUL bytes. {_NOT_TEXT}")
    # Files that were joined end to end have a byte order mark at each joint.
    return text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\r\n", "\n").replace("\r", "\n")
