"""An MP3 is clean if frames of one kind fill it exactly, and are as many as its Xing header says."""

import functools
import struct

import numpy as np

from audioref.datasets.decoding.clean.table import FrameTable

_MPEG_1 = 3
_RATES = {_MPEG_1: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8000)}
_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_LOW_RATE_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MONO = 0xC0
# The name, the flags, the numbers of frames and bytes, the encoder, and its delay and padding.
_XING = struct.Struct(">4sIII104x4s17x3s")
_ALL_XING_FIELDS = 15
_ENCODERS_THAT_STATE_DELAY = (b"LAME", b"Lavf", b"Lavc")
_DECODER_DELAY = 529


def scan_mp3(data: bytes, origin: int, end: int) -> FrameTable | None:
    """The table of the file that lies at bytes ``origin`` to ``end``, or None unless it is clean."""
    if end - origin < 4 + 32 + _XING.size:
        return None
    _, kind, settings, mode = data[origin : origin + 4]
    version, rate_code, is_mono = kind >> 3 & 3, settings >> 2 & 3, mode >= _MONO
    is_layer_3 = kind & 0xE6 == 0xE2
    if not is_layer_3 or version not in _RATES or rate_code == 3:
        return None

    sizes, position, positions = _frame_sizes(version, rate_code), origin, [origin]
    while position < end - 4 and (size := sizes[data[position + 2]]):
        position += size
        positions.append(position)
    if position != end or len(positions) < 4:
        return None
    offsets = np.array(positions)
    sync, kinds, modes = np.frombuffer(data, np.uint8)[offsets[:-1] + np.array([[0], [1], [3]])]
    # The lowest bit tells of a checksum, which a Xing frame may go without.
    if ((sync != 0xFF) | (kinds | 1 != kind | 1) | ((modes >= _MONO) != is_mono)).any():
        return None

    side_bytes = (17 if is_mono else 32) if version == _MPEG_1 else (9 if is_mono else 17)
    name, flags, stated_count, stated_bytes, encoder, trims = _XING.unpack_from(data, origin + 4 + side_bytes)
    delay = padding = 0
    if name in (b"Xing", b"Info"):
        offsets = offsets[1:]
        is_true = stated_count == len(offsets) - 1 and abs(stated_bytes - (end - origin)) <= stated_bytes // 16
        if flags != _ALL_XING_FIELDS or encoder not in _ENCODERS_THAT_STATE_DELAY or not is_true:
            return None
        delay, padding = divmod(int.from_bytes(trims, "big"), 4096)
        delay, padding, modes = delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY), modes[1:]
    elif data.startswith(b"VBRI", origin + 36):
        return None
    starts = np.arange(len(offsets)) * (1152 if version == _MPEG_1 else 576) - delay
    frames = int(starts[-1]) - padding
    # FFmpeg takes a first frame for junk if the second has another mode.
    if frames <= 0 or (modes[0] ^ modes[1]) & 0xCF:
        return None
    return FrameTable("mp3", b"", _RATES[version][rate_code], 1 if is_mono else 2, frames, offsets, starts)


@functools.cache
def _frame_sizes(version: int, rate_code: int) -> list[int]:
    """A frame's bytes by its third byte, or 0 where that is invalid or gives another rate."""
    sizes = [0] * 256
    rate, eighth = _RATES[version][rate_code], 144 if version == _MPEG_1 else 72
    for code, kilobits in enumerate(_KILOBITS if version == _MPEG_1 else _LOW_RATE_KILOBITS, 1):
        for low_bits in range(4):  # the higher of the two adds a byte of padding
            sizes[code << 4 | rate_code << 2 | low_bits] = eighth * kilobits * 1000 // rate + (low_bits >> 1)
    return sizes
