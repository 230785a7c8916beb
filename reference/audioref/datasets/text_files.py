"""The text of a user's table or list file. This is the one place where bytes become text."""

import os
import stat
import warnings

import charset_normalizer

# The encodings that are read, and how much each is a guess. A byte order mark or valid UTF-8 is as good as certain.
_DOUBT = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
# The library's default, 0.2, suits prose. Tables are full of digits and signs, and wrong UTF-16 scores 4.
_MOST_CHAOS = 2.0
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or ZIP archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"PAR1": "a Parquet file; read it with a DataFrame library",
}


class BinaryFile(ValueError):
    """The file holds NUL bytes, as every recording does and no text."""


def read_text(path: str, encoding: str | None = None, advice: str = "pass its encoding=") -> str:
    """The file's text, with "\\n" ending its lines. ``advice`` says what to do about a doubtful encoding."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # reading a pipe could wait for ever
        raise ValueError(f"{path} is not a regular file")
    with open(path, "rb") as file:
        data = file.read()
    for signature, what in _NOT_TEXT.items():
        if data.startswith(signature):
            raise ValueError(f"{path} is {what}")

    matches = () if encoding else charset_normalizer.from_bytes(data, cp_isolation=[*_DOUBT], threshold=_MOST_CHAOS)
    guess = min((match.encoding for match in matches), key=_DOUBT.__getitem__, default="utf_8")
    try:
        text = data.decode(encoding or guess).rstrip("\0\x1a")  # padding, and the end-of-file mark of DOS
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    except UnicodeDecodeError as error:
        kind = BinaryFile if b"\0" in data else ValueError
        raise kind(f"{path} is not {error.encoding} text (byte {error.start}); {advice}") from None
    if "\0" in text:
        raise BinaryFile(f"{path} is not a text table or list: it holds NUL bytes")
    if _DOUBT[guess]:
        name = "Windows-1252" if guess == "cp1252" else "UTF-16"
        warnings.warn(f"{path} is not UTF-8, and is read as {name}; if that is wrong, {advice}", stacklevel=2)
    # Files that were joined end to end have a byte order mark at each joint.
    return text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\r\n", "\n").replace("\r", "\n")
