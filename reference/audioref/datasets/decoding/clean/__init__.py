"""A fast path for FLAC, MP3 and Ogg Vorbis files that are as their encoder wrote them.

``CompressedReader`` defines what a file's samples are, and opening one costs more than decoding a clip. Here a scan of
the frames' headers proves that nothing was cut, lost or joined, and the same decoders are given the frames directly.
Any other file, and any window that doesn't decode as the scan foretold, is left to ``CompressedReader``.
"""
