"""What the scan of a clean file finds."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FrameTable:
    """Where each packet of a clean file lies.

    Attributes:
        codec: FFmpeg's name for the encoding.
        header: The codec's own header.
        frames: The recording's length in samples.
        offsets: (packets + 1,) the byte at which each packet begins, in the file's payload.
        starts: (packets + 1,) the sample at which each begins. The encoder's delay lies below 0.
        pages: (pages, 3) for Ogg: where each page's payload begins in the whole payload, and its first and end byte in
            the file. Without pages, the payload is the file.
    """

    codec: str
    header: bytes
    rate: int
    channels: int
    frames: int
    offsets: np.ndarray
    starts: np.ndarray
    pages: np.ndarray | None = None
