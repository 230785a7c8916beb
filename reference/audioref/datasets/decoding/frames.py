"""The samples in PyAV's decoded frames.

``frame.planes`` and ``frame.to_ndarray`` are not used: before PyAV 18.1.1 they crash on eight channels or more.
"""

from typing import Any

import av
import av.audio.plane
import numpy as np

from audioref.datasets.decoding.mono import to_mono

_Plane: Any = av.audio.plane.AudioPlane  # PyAV's types give neither its arguments nor that it is a buffer
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def frame_to_mono(frame: av.AudioFrame, channel: int | str) -> np.ndarray:
    """A channel, or the "mean", as float32 (n,), which may share the frame's memory."""
    name, channels, count = frame.format.name, frame.layout.nb_channels, frame.samples
    if isinstance(channel, int) and channel >= channels:  # a plane's index isn't checked
        raise ValueError(f"has only {channels} channel(s) in places, so no channel {channel}")
    dtype = _DTYPES[name.removesuffix("p")]
    if not frame.format.is_planar:
        return to_mono(np.frombuffer(_Plane(frame, 0), dtype, count * channels).reshape(count, channels), channel)
    if isinstance(channel, int):
        samples = np.frombuffer(_Plane(frame, channel), dtype, count)
        return samples if name == "fltp" else to_mono(samples[:, None], 0)
    return to_mono(np.stack([np.frombuffer(_Plane(frame, i), dtype, count) for i in range(channels)]).T, channel)
