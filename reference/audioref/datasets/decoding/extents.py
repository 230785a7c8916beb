"""Where the audio of a WAV or a like file really lies, judged by its header and by what follows the audio."""

from typing import BinaryIO, NamedTuple

from audioref.datasets.decoding.headers import CHUNK_LAYOUTS, TRUNCATED, ChunkLayout, announced_audio, id3_size, read_at

# A program that writes to a pipe can't go back to the header, and leaves a size near 2³¹, 2³², 2⁶³ or 2⁶⁴ there.
_SIZE_PLACEHOLDERS = (
    range(0x7F000000, 0x7F000010),
    range(0x7FFF0000, 0x80000030),
    range(0xFFFF0000, 2**32 + 64),
    range(2**62, 2**64),
)
# Writers miscount by up to a header's length. So few bytes hold a few milliseconds at most.
_STRAY_BYTES = 64
# These are believed to be chunks even where the file's end has cut them short.
_METADATA_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"iXML", b"bext", b"cue ", b"smpl", b"_PMX", b"guan", b"JUNK")
_LARGEST_METADATA = 2**24
_PADDING = b"\0\xff"


class Extent(NamedTuple):
    """The bytes ``start`` to ``end`` are the audio of the header at ``origin``, which gives it ``stated`` bytes."""

    origin: int
    start: int
    end: int
    stated: int

    @property
    def exceeds_header(self) -> bool:
        return self.end - self.start > self.stated


def find_extents(file: BinaryIO, origin: int, size: int) -> list[Extent]:
    """One for each of the files that were joined into this one, and none if no header at ``origin`` states a size.

    Raises:
        ValueError: Audio is missing, or bytes follow it that may be more audio or may be something else.
    """
    extents = []
    magic = read_at(file, origin, 4)
    while origin < size and (announced := announced_audio(file, origin, size)):
        start, stated = announced
        end, following = _true_end(file, start, stated, size, magic)
        extents.append(Extent(origin, start, end, stated))
        origin = following
    if extents and origin < size:
        raise ValueError(TRUNCATED)
    return extents


def _true_end(file: BinaryIO, start: int, stated: int, size: int, magic: bytes) -> tuple[int, int]:
    """Where the audio ends, and where the next file begins or this one ends."""
    # Past 4 GiB a size of 32 bits wraps round. One byte over is padding, which many writers count and leave out.
    ends = range(start + stated, size + 2, 2**32)
    for end in reversed(ends):
        if (following := _skip_metadata(file, end, size, magic)) is not None:
            return min(end, size), following
    # A recorder that dies leaves the size at 0. A header with nothing after it is called empty.
    if stated == 0 or size - start < 2 or any(stated in sizes for sizes in _SIZE_PLACEHOLDERS):
        return size, size
    if not ends:
        raise ValueError(TRUNCATED)
    to_keep = ", or keep them with `ffmpeg -ignore_length 1 -i IN -c copy OUT.wav`" if magic == b"RIFF" else ""
    raise ValueError(
        f"is longer than its header says: {size - start - stated:,} bytes follow the {stated:,} bytes of audio that it "
        f"announces, and may be more audio. Correct the header, cut them off{to_keep}"
    )


def _skip_metadata(file: BinaryIO, position: int, size: int, magic: bytes) -> int | None:
    """Passes over chunks, tags and padding to another file's header or the end. None if anything else is met."""
    layout = CHUNK_LAYOUTS.get(magic)
    may_be_padded = True  # by a byte of any value, after a chunk of odd size
    while size - position > _STRAY_BYTES:
        head = read_at(file, position, 32)
        if head.startswith(magic):
            return position
        if head.startswith(b"APETAGEX") or (head.startswith(b"TAG") and size - position == 128):
            return size
        if layout and (end := _chunk_end(file, position, size, layout)):
            position, may_be_padded = end, True
        elif tag_size := id3_size(head):
            position += tag_size
        elif head[0] in _PADDING:
            block = read_at(file, position, 2**16)
            position += len(block) - len(block.lstrip(_PADDING))
        elif may_be_padded:
            position, may_be_padded = position + 1, False
        else:
            return None
    return size


def _chunk_end(file: BinaryIO, position: int, size: int, layout: ChunkLayout) -> int | None:
    """Where a chunk of metadata ends, if one begins at ``position``."""
    name, start, length = layout.read_header(file, position)
    is_named = all(32 <= byte < 127 for byte in name) or (layout.alignment == 8 and length > 0)  # Wave64 has GUIDs
    fits = start + length <= size + 1 or (name in _METADATA_CHUNKS and length < _LARGEST_METADATA)
    return start + length if is_named and name != layout.audio and fits else None
