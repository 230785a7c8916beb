"""What a file's headers say of where its audio lies. Decoders believe them in silence, even where they are wrong."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

TRUNCATED = "is truncated: it ends before the audio that its headers announce"
_MOST_CHUNKS = 100_000


class ChunkLayout(NamedTuple):
    """Where a format's first chunk begins, a chunk's header, the audio chunk's name, and the chunks' alignment."""

    first: int
    header: struct.Struct
    audio: bytes
    alignment: int

    def read_header(self, file: BinaryIO, position: int) -> tuple[bytes, int, int]:
        """The name of the chunk at ``position``, the byte at which its content begins, and the content's size."""
        name, length = self.header.unpack(read_at(file, position, self.header.size).ljust(self.header.size, b"\0"))
        if self.alignment == 8:  # Wave64 counts the header into a chunk's size
            length = max(0, length - self.header.size)
        return name, position + self.header.size, length

    def find(self, file: BinaryIO, origin: int, size: int, wanted: bytes) -> tuple[int, int] | None:
        """The first byte and the size of a chunk's content, in a file whose header is at ``origin``."""
        position = origin + self.first
        for _ in range(_MOST_CHUNKS):
            if position + self.header.size > size:
                break
            name, start, length = self.read_header(file, position)
            if name == wanted:
                return start, length
            position = start + length + -length % self.alignment
        return None


# By a file's first bytes.
CHUNK_LAYOUTS = {
    b"RIFF": ChunkLayout(12, struct.Struct("<4sI"), b"data", 2),
    b"RF64": ChunkLayout(12, struct.Struct("<4sI"), b"data", 2),
    b"RIFX": ChunkLayout(12, struct.Struct(">4sI"), b"data", 2),
    b"FORM": ChunkLayout(12, struct.Struct(">4sI"), b"SSND", 2),
    b"caff": ChunkLayout(8, struct.Struct(">4sQ"), b"data", 1),
    b"riff": ChunkLayout(40, struct.Struct("<4s12xQ"), b"data", 8),
}


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def id3_size(head: bytes) -> int:
    """The size of the ID3v2 tag that ``head`` begins with, or 0."""
    if head[:3] != b"ID3" or len(head) < 10:
        return 0
    has_footer = head[5] & 0x10
    return (20 if has_footer else 10) + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9])


def announced_audio(file: BinaryIO, origin: int, size: int) -> tuple[int, int] | None:
    """The first byte and the stated size of the audio, if a WAV, AIFF, CAF, AU or SPHERE header is at ``origin``."""
    head = read_at(file, origin, 1024).ljust(64, b"\0")
    magic = head[:4]
    if layout := CHUNK_LAYOUTS.get(magic):
        audio = layout.find(file, origin, size, layout.audio)
        return (audio[0], int.from_bytes(head[28:36], "little")) if audio and magic == b"RF64" else audio
    if magic in (b".snd", b"dns."):
        start, length = struct.unpack_from(">II" if magic == b".snd" else "<II", head, 4)
        return origin + max(start, 24), length
    if magic == b"NIST" and b"embedded" not in head:  # "embedded" names a compression
        fields = dict(re.findall(rb"(\w+) -\w+ (\d+)", head))
        frame_bytes = int(fields.get(b"sample_n_bytes", 1)) * int(fields.get(b"channel_count", 1))
        stated_start = re.match(rb"NIST_1A\s+(\d{4,})", head)
        return origin + int(stated_start[1] if stated_start else 1024), int(
            fields.get(b"sample_count", 0)
        ) * frame_bytes
    return None


def check_container(file: BinaryIO, size: int) -> None:
    """Refuses a truncated MP4 or Matroska file, and MP4 files that were joined, of which FFmpeg reads the first."""
    head = read_at(file, 0, 128)
    if head[4:8] == b"ftyp":
        boxes = list(_mp4_boxes(file, size))
        names = [name for name, _ in boxes]
        if boxes and names[-1] in (b"mdat", b"moof", b"moov") and boxes[-1][1] > size + 1:
            raise ValueError(TRUNCATED)
        if names.count(b"moov") > 1 and b"moof" not in names:
            raise ValueError("holds several MP4 files end to end: join them with ffmpeg's concat, and not with cat")
    # Matroska's segment, with its size in the eight-byte form. All ones mean that the size is unknown.
    segment = head[:4] == b"\x1aE\xdf\xa3" and re.search(rb"\x18S\x80g\x01(?!\xff)(.{7})", head, re.DOTALL)
    if segment and segment.end() + int.from_bytes(segment[1], "big") > size + 1:
        raise ValueError(TRUNCATED)


def announced_mp3_frames(path: str) -> int:
    """The number of MPEG frames according to the Xing header, or 0."""
    with open(path, "rb") as file:
        first_frame = read_at(file, id3_size(file.read(10)), 64)
    match = re.search(rb"(?:Xing|Info)\0\0\0(.)(.{4})", first_frame, re.DOTALL)
    has_frame_count = match and match[1][0] & 1
    return int.from_bytes(match[2], "big") if match and has_frame_count else 0


def _mp4_boxes(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int]]:
    """The name and the end of each outermost box."""
    end = 0
    for _ in range(_MOST_CHUNKS):
        if end >= size:
            break
        length, name, long_length = struct.unpack(">I4sQ", read_at(file, end, 16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        if length < 8:
            break
        end += length
        yield name, end
