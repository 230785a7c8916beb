"""A FLAC file is clean if its frames are numbered from 0 without a gap, and end where its header says."""

import functools

import numpy as np

from audioref.datasets.decoding.clean.table import FrameTable

_SYNC = b"\xff\xf8"  # of frames that all have one length
_SYNC_PAIR = np.frombuffer(_SYNC, "<u2")[0]
_PAIRS_AT_ONCE = 2**17  # so that the second pass finds them in the cache
_MOST_FRAMES = 2**15
_LAST_BLOCK = 0x80
# By the two halves of a frame's third byte. None stands for a value that is written elsewhere.
_LENGTHS = (0, 192, 576, 1152, 2304, 4608, None, None, 256, 512, 1024, 2048, 4096, 8192, 16_384, 32_768)
_RATES = (None, 88_200, 176_400, 192_000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000, *[None] * 3, 0)


def scan_flac(data: bytes, origin: int, end: int) -> FrameTable | None:
    """The table of the file that lies at bytes ``origin`` to ``end``, or None unless it is clean."""
    header = data[origin + 8 : origin + 42]
    block, fields = int.from_bytes(header[2:4], "big"), int.from_bytes(header[10:18], "big")
    rate, channels, frames = fields >> 44, (fields >> 41 & 7) + 1, fields % 2**36
    first = _first_frame(data, origin, end)
    if not (rate and 0 < frames < block * _MOST_FRAMES and data.startswith(_SYNC, first, end - 8)):
        return None

    # A stereo encoder chooses one of four codings for each frame.
    codings = (1, 8, 9, 10) if channels == 2 else (channels - 1,)
    layouts = [coding << 4 | data[first + 3] & 15 for coding in codings]
    codes = [offset for offset in _sync_codes(data, first, end) if data[offset + 3] in layouts]
    length_and_rate = data[first + 2]
    offsets = [offset for offset in codes if data[offset + 2] == length_and_rate]
    count = -(-frames // block)
    numbers = _frame_numbers(count.bit_length())
    if offsets and len(offsets) == count - 1:  # the last frame may be shorter
        later = codes[codes.index(offsets[-1]) + 1 :]
        offsets += [offset for offset in later if data.startswith(numbers[count - 1], offset + 4)]
    if len(offsets) != count or not all(map(data.startswith, numbers, [offset + 4 for offset in offsets])):
        return None

    is_as_stated = (
        _RATES[length_and_rate & 15] in (None, rate)
        and _frame_length(data, first, numbers[0]) == min(block, frames)
        and _frame_length(data, offsets[-1], numbers[count - 1]) == frames - (count - 1) * block
    )
    if not is_as_stated or not _passes_checksum(data[offsets[-1] : end]):
        return None
    starts = np.arange(0, (count + 1) * block, block)
    starts[-1] = frames
    # Without the lengths and the digest, which no decoder needs and in which files differ.
    settings = header[:4] + bytes(6) + (fields - frames).to_bytes(8, "big") + bytes(16)
    return FrameTable("flac", settings, rate, channels, frames, np.array([*offsets, end]), starts)


def _first_frame(data: bytes, origin: int, end: int) -> int:
    position, flags = origin + 4, 0
    while position < end and not flags & _LAST_BLOCK:
        flags = data[position]
        position += 4 + int.from_bytes(data[position + 1 : position + 4], "big")
    return position


def _sync_codes(data: bytes, start: int, end: int) -> list[int]:
    """Where a frame may begin. Comparing pairs of bytes, at even and then at odd places, is the quickest search."""
    offsets = []
    for stretch in range(start, end - 6, 2 * _PAIRS_AT_ONCE):
        count = min(_PAIRS_AT_ONCE, (end - stretch - 5) // 2)
        matches = bytearray(count)
        for first in (stretch, stretch + 1):
            np.equal(np.frombuffer(data, "<u2", count, first), _SYNC_PAIR, out=np.frombuffer(matches, bool))
            pair = -1
            while (pair := matches.find(1, pair + 1)) >= 0:
                offsets.append(first + 2 * pair)
    return sorted(offsets)


@functools.cache
def _frame_numbers(bits: int) -> list[bytes]:
    """FLAC writes a frame's number as UTF-8 writes a character."""
    return [chr(number).encode(errors="surrogatepass") for number in range(2**bits)]


def _frame_length(data: bytes, offset: int, number: bytes) -> int:
    """The samples in the frame at ``offset``. An unusual length follows the frame's number, in one byte or two."""
    code, after_number = data[offset + 2] >> 4, offset + 4 + len(number)
    usual = _LENGTHS[code]
    return int.from_bytes(data[after_number : after_number + code - 5], "big") + 1 if usual is None else usual


def _passes_checksum(frame: bytes) -> bool:
    """Whether FLAC's CRC polynomial, (x + 1)(x¹⁵ + x + 1), divides the frame's bits.

    The first factor does if their parity is even. Under the second, x¹⁵ = x + 1, and so x¹⁵ⁿ = xⁿ + 1 where n is a
    power of 2. That folds a whole frame in a few dozen steps.
    """
    bits = int.from_bytes(frame, "big")
    if bits.bit_count() % 2:
        return False
    while (length := bits.bit_length()) > 15:
        n = 1 << ((length - 1) // 15).bit_length() - 1
        high = bits >> 15 * n
        bits ^= high << 15 * n ^ high << n ^ high
    return bits == 0
