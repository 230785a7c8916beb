"""Whether a file ends before the audio that its header announces. Decoders read what is there, and say nothing."""

import os
import re
import struct
from typing import BinaryIO

TRUNCATED = "is truncated: it ends before the audio that its headers announce"

# A program that writes to a pipe can't go back to the header, and leaves a size near 2³¹, 2³², 2⁶³ or 2⁶⁴ there.
_SIZE_PLACEHOLDERS = (
    range(0x7F000000, 0x7F000010),
    range(0x7FFF0000, 0x80000030),
    range(0xFFFF0000, 2**32 + 64),
    range(2**62, 2**64),
)
# By a file's first bytes: where its chunks begin, their header, the audio chunk's name, and the chunks' alignment.
_CHUNK_LAYOUTS = {
    b"RIFF": (12, "<4sI", b"data", 2),
    b"RIFX": (12, ">4sI", b"data", 2),
    b"FORM": (12, ">4sI", b"SSND", 2),
    b"caff": (8, ">4sQ", b"data", 1),
    b"riff": (40, "<4s12xQ", b"data", 8),
}
_MOST_CHUNKS = 100_000


def is_truncated(file: BinaryIO) -> bool:
    """False also where the header states no size. FLAC, Ogg and MP3 are judged while their packets are counted."""
    size = file.seek(0, os.SEEK_END)
    start, announced = _announced_audio(file, size)
    # One byte is the padding after an odd-sized chunk, which many writers count and leave out.
    return start + announced > size + 1 and not any(announced in sizes for sizes in _SIZE_PLACEHOLDERS)


def announced_mp3_frames(path: str) -> int:
    """The number of MPEG frames according to the Xing header, or 0."""
    with open(path, "rb") as file:
        tag = file.read(10)
        file.seek(10 + sum(byte << 7 * i for i, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0)
        match = re.search(rb"(?:Xing|Info)\0\0\0(.)(.{4})", file.read(64), re.DOTALL)
    has_frame_count = match and match[1][0] & 1
    return int.from_bytes(match[2], "big") if match and has_frame_count else 0


def _announced_audio(file: BinaryIO, size: int) -> tuple[int, int]:
    """The byte at which the audio begins, and how many bytes the header gives it."""
    file.seek(0)
    head = file.read(1024).ljust(64, b"\0")
    magic = head[:4]
    if magic in _CHUNK_LAYOUTS:
        return _audio_chunk(file, size, *_CHUNK_LAYOUTS[magic])
    if magic == b"RF64":
        return _audio_chunk(file, size, *_CHUNK_LAYOUTS[b"RIFF"])[0], int.from_bytes(head[28:36], "little")
    if magic in (b".snd", b"dns."):
        return struct.unpack_from(">II" if magic == b".snd" else "<II", head, 4)
    if magic == b"NIST" and b"embedded" not in head:  # "embedded" names a compression
        fields = dict(re.findall(rb"(\w+) -\w+ (\d+)", head))
        frame_bytes = int(fields.get(b"sample_n_bytes", 1)) * int(fields.get(b"channel_count", 1))
        return 1024, int(fields.get(b"sample_count", 0)) * frame_bytes
    if head[4:8] == b"ftyp":
        return _last_mp4_box(file, size)
    # Matroska's segment, with its size in the eight-byte form. All ones mean that the size is unknown.
    if magic == b"\x1aE\xdf\xa3" and (segment := re.search(rb"\x18S\x80g\x01(?!\xff)(.{7})", head[:128], re.DOTALL)):
        return segment.end(), int.from_bytes(segment[1], "big")
    return 0, 0


def _audio_chunk(file: BinaryIO, size: int, start: int, layout: str, audio: bytes, alignment: int) -> tuple[int, int]:
    header_size = struct.calcsize(layout)
    for _ in range(_MOST_CHUNKS):
        if start + header_size > size:
            break
        file.seek(start)
        name, length = struct.unpack(layout, file.read(header_size))
        start += header_size
        if alignment == 8:  # Wave64 counts the header into a chunk's size
            length = max(0, length - header_size)
        if name == audio:
            return start, length
        start += length + -length % alignment
    return 0, 0


def _last_mp4_box(file: BinaryIO, size: int) -> tuple[int, int]:
    start = 0
    for _ in range(_MOST_CHUNKS):
        file.seek(start)
        length, name, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        if length < 8 or start + length >= size:
            return (start, length) if name in (b"mdat", b"moof", b"moov") else (0, 0)
        start += length
    return 0, 0
