"""Telling a join in a FLAC file from damage. At both, FFmpeg gives several frames and other bytes as one packet."""

import functools

# How a second file, or a tag, begins.
_NOT_FRAMES = (b"fLaC", b"ID3", b"TAG", b"APETAGEX")


def holds_whole_frames(data: bytes) -> bool:
    """Whether ``data`` is sound frames, up to its end or to the header of another file."""
    table, checksum = _crc_table(), 0
    for position, byte in enumerate(data):
        # A frame ends with its own CRC-16, which brings the running checksum back to 0.
        if checksum == 0 and data.startswith(_NOT_FRAMES, position):
            return True
        checksum = (checksum << 8 & 0xFFFF) ^ table[checksum >> 8 ^ byte]
    return checksum == 0


@functools.cache
def _crc_table() -> list[int]:
    table = []
    for byte in range(256):
        checksum = byte << 8
        for _ in range(8):
            checksum = checksum << 1 ^ (0x18005 if checksum & 0x8000 else 0)
        table.append(checksum)
    return table
