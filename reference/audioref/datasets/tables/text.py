"""The text of a table file, however it was encoded."""

import codecs
import os
import stat
import warnings

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = (
    (b"PK\x03\x04", "a workbook or ZIP archive; save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x1f\x8b", "compressed with gzip; unpack it"),
    (b"PAR1", "a Parquet file; pass it as a DataFrame"),
)


def read_text(path: str, encoding: str | None) -> str:
    """The file's text, with "\\n" ending its lines."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # reading a pipe could wait for ever
        raise ValueError(f"{path} is not a regular file")
    with open(path, "rb") as file:
        data = file.read()
    for signature, what in _NOT_TEXT:
        if data.startswith(signature):
            raise ValueError(f"{path} is {what}")
    try:
        text = data.decode(encoding) if encoding else _decode(data, path)
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {error.encoding} text (byte {error.start}); pass its encoding=") from None
    text = text.rstrip("\0\x1a")  # padding, and the end-of-file mark of DOS
    if "\0" in text:
        raise ValueError(f"{path} is not a text table: it holds NUL bytes")
    return text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, path: str) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    # UTF-16 without a mark: every other byte of ASCII text is zero.
    for zeros, encoding in ((data[1:8:2], "utf-16-le"), (data[0:8:2], "utf-16-be")):
        if zeros == bytes(4):
            return data.decode(encoding)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        if b"\0" in data:
            return data.decode("latin-1")  # binary, which the caller reports
    text = data.decode("windows-1252")
    warnings.warn(f"{path} is not UTF-8, and is read as Windows-1252; pass encoding= to choose", stacklevel=2)
    return text
