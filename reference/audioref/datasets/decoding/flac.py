"""Telling a join in a FLAC file from damage. At both, FFmpeg gives several frames and other bytes as one packet."""

import functools

import av

# How a second file, or a tag, begins.
_NOT_FRAMES = (b"fLaC", b"ID3", b"TAG", b"APETAGEX")


def holds_whole_frames(data: bytes) -> bool:
    """Whether ``data`` is sound frames, up to its end or to the header of another file."""
    return _end_of_frames(data) is not None


def decode_despite_tags(decoder: av.AudioCodecContext, packet: av.Packet) -> list[av.AudioFrame]:
    """Decodes a packet of any codec. PyAV 17 drops the FLAC frames that a tag follows."""
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:
        data = bytes(packet)
        if decoder.name != "flac" or not (end := _end_of_frames(data)):
            raise
    frames = av.Packet(end)
    frames.update(data[:end])
    return decoder.decode(frames)


def _end_of_frames(data: bytes) -> int | None:
    table, checksum = _crc_table(), 0
    for position, byte in enumerate(data):
        # A frame ends with its own CRC-16, which brings the running checksum back to 0.
        if checksum == 0 and data.startswith(_NOT_FRAMES, position):
            return position
        checksum = (checksum << 8 & 0xFFFF) ^ table[checksum >> 8 ^ byte]
    return len(data) if checksum == 0 else None


@functools.cache
def _crc_table() -> list[int]:
    table = []
    for byte in range(256):
        checksum = byte << 8
        for _ in range(8):
            checksum = checksum << 1 ^ (0x18005 if checksum & 0x8000 else 0)
        table.append(checksum)
    return table
