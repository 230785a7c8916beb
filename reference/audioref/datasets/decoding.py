"""libsndfile's decoder, and its blocks of frames as mono samples."""

import os
import stat
import sys
from typing import BinaryIO

import numpy as np
import soundfile


class Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile otherwise seeks after each read. That resets an MP3 decoder in mid-stream, and fails at the end
        # of a FLAC file of unknown length. Explicit seeks still work.
        return False


def open_decoder(path: str, source: BinaryIO | None = None) -> Decoder:
    """A decoder of the file at ``path``, which reads through ``source`` if that is given."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ValueError(f"{path} is not a regular file")
    if status.st_size == 0:
        raise ValueError(f"{path} is empty (0 bytes)")
    try:
        # As bytes, a name that isn't valid UTF-8 opens too.
        return Decoder(source or (path if sys.platform == "win32" else os.fsencode(path)))
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: soundfile wants a rate for *.raw
        open(path, "rb").close()  # libsndfile reports a lack of permission as just "System error"
        reason = getattr(error, "error_string", error)
        raise ValueError(f"{path} is truncated, or not audio that libsndfile reads: {reason}") from None


def to_mono(block: np.ndarray, channel: int | str) -> np.ndarray:
    """Int16 or float32 (n, channels) as float32 (n,), full scale ±1. It may share the block's memory."""
    scale = 2.0**-15 if block.dtype == np.int16 else 1.0
    if channel == 0 and block.shape[1] == 2 and block.dtype == np.int16 and sys.byteorder == "little":
        # The low half of each 32-bit frame. NumPy converts contiguous values twice as fast as every other one.
        samples = block.view(np.int32).ravel().astype(np.int16).astype(np.float32)
    elif isinstance(channel, int):
        samples = np.ascontiguousarray(block[:, channel], np.float32)
    else:
        # Column by column: NumPy is many times slower at reducing a short last axis.
        samples = block[:, 0].astype(np.float32)
        for column in block.T[1:]:
            samples += column
        scale /= block.shape[1]
    if scale != 1.0:
        samples *= np.float32(scale)
    return samples
