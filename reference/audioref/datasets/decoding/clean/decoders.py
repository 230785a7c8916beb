"""Decoders that pass from file to file, since one encoder's files share their header and setting one up is slow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import av

from audioref.datasets.decoding.stream import configure_decoder

_MOST_IDLE = 8
_idle: dict[tuple[str, bytes], av.AudioCodecContext] = {}


@contextmanager
def fresh_decoder(codec: str, header: bytes) -> Iterator[av.AudioCodecContext]:
    """A decoder that remembers nothing, and that no other thread gets meanwhile. It is dropped if the block raises."""
    decoder = _idle.pop((codec, header), None)
    if decoder is None:
        decoder = cast(av.AudioCodecContext, av.CodecContext.create("mp3float" if codec == "mp3" else codec, "r"))
        decoder.extradata = header
        configure_decoder(decoder, codec)
    yield decoder
    if codec != "mp3":  # a flush leaves its reservoir filled
        decoder.flush_buffers()
        _idle[codec, header] = decoder
        for oldest in list(_idle)[:-_MOST_IDLE]:
            _idle.pop(oldest, None)
