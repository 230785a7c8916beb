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


def frames_to_mono(frames: list[av.AudioFrame], channel: int | str) -> np.ndarray:
    """A channel, or the "mean", of one decoder's ``frames`` end to end, as float32 (n,) that may be read-only."""
    if not frames:
        return np.empty(0, np.float32)
    first = frames[0]
    channels, dtype = first.layout.nb_channels, _DTYPES[first.format.name.removesuffix("p")]
    # PyAV doesn't check a plane's index.
    if len({frame.layout.nb_channels for frame in frames}) > 1:
        return np.concatenate([frames_to_mono([frame], channel) for frame in frames])
    if isinstance(channel, int) and channel >= channels:
        raise ValueError(f"has only {channels} channel(s) in places, so no channel {channel}")
    if not first.format.is_planar:
        return to_mono(_joined_plane(frames, 0, dtype, channels).reshape(-1, channels), channel)
    if isinstance(channel, int):
        return to_mono(_joined_plane(frames, channel, dtype, 1)[:, None], 0)
    return to_mono(np.stack([_joined_plane(frames, index, dtype, 1) for index in range(channels)]).T, channel)


def _joined_plane(frames: list[av.AudioFrame], index: int, dtype: str, width: int) -> np.ndarray:
    planes = [_Plane(frame, index) for frame in frames]
    counts = [frame.samples * width for frame in frames]
    values = np.frombuffer(b"".join(planes), dtype)
    if len(values) == sum(counts):  # no plane is padded, as is usual
        return values
    return np.concatenate([np.frombuffer(plane, dtype, count) for plane, count in zip(planes, counts, strict=True)])
