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


def frames_to_mono(frames: list[av.AudioFrame], channel: int | str, out: np.ndarray) -> bool:
    """Fills float32 ``out`` (n,) with a channel, or the "mean", of one decoder's frames, if they hold n samples."""
    if sum([frame.samples for frame in frames]) != len(out):
        return False
    if not frames:
        return True
    channels = frames[0].layout.nb_channels
    # PyAV doesn't check a plane's index.
    if len({frame.layout.nb_channels for frame in frames}) > 1:
        return False
    if isinstance(channel, int) and channel >= channels:
        raise ValueError(f"has only {channels} channel(s) in places, so no channel {channel}")
    if not frames[0].format.is_planar:
        to_mono(_joined_plane(frames, 0, len(out), channels), channel, out)
    elif isinstance(channel, int):
        to_mono(_joined_plane(frames, channel, len(out), 1), 0, out)
    else:
        planes = [_joined_plane(frames, index, len(out), 1).T for index in range(channels)]
        to_mono(np.concatenate(planes).T, channel, out)
    return True


def _joined_plane(frames: list[av.AudioFrame], index: int, count: int, width: int) -> np.ndarray:
    """One plane of each frame, end to end, as (count, width)."""
    dtype = _DTYPES[frames[0].format.name.removesuffix("p")]
    values = np.frombuffer(b"".join([_Plane(frame, index) for frame in frames]), dtype)
    if len(values) != count * width:  # some planes are padded
        values = np.concatenate([np.frombuffer(_Plane(frame, index), dtype, frame.samples * width) for frame in frames])
    return values.reshape(count, width)
