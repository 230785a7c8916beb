"""WAV and like files whose headers don't say where their audio lies, or what it is."""

import io
import os
import struct

import numpy as np
import pytest
import soundfile as sf

from audioref.datasets.audio import read_recording
from audioref.datasets.audio_file import AudioFile

RATE = 8000
SAMPLES = np.random.default_rng(0).integers(-30000, 30000, (4001, 2)) / 32768
ID3 = b"ID3\3\0\0\0\0\1\0" + b"TIT2" + bytes(range(1, 125))


def encoded(container="WAV", encoding="PCM_16", rate=RATE, **options):
    buffer = io.BytesIO()
    sf.write(buffer, SAMPLES[:, 0] if encoding == "GSM610" else SAMPLES, rate, encoding, format=container, **options)
    return buffer.getvalue()


def decoded(data):
    return sf.read(io.BytesIO(data), sf.info(io.BytesIO(data)).frames, dtype="float32", always_2d=True)[0][:, 0]


def stating(size, data):
    at = data.index(b"data") + 4
    return data[:at] + struct.pack(">I" if data.startswith(b"RIFX") else "<I", size) + data[at + 4 :]


def chunk(name, content, padding=b"\0"):
    return name + struct.pack("<I", len(content)) + content + padding * (len(content) % 2)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.wav").write_bytes(data)
        return read_recording(tmp_path / "a.wav", RATE)

    return read


@pytest.mark.parametrize("encoding", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
@pytest.mark.parametrize(("container", "endian"), [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "LITTLE")])
def test_an_unfinished_and_a_joined_wav_are_read_whole(read, container, endian, encoding):
    data = encoded(container, encoding, endian=endian)
    np.testing.assert_array_equal(read(stating(0, data)), decoded(data))
    np.testing.assert_array_equal(read(data + chunk(b"LIST", b"") + data + data), np.tile(decoded(data), 3))


def test_a_window_of_joined_files_crosses_the_join(tmp_path):
    (tmp_path / "a.wav").write_bytes(2 * encoded())
    np.testing.assert_array_equal(AudioFile(str(tmp_path / "a.wav")).read(3999, 4, 1), SAMPLES[[-2, -1, 0, 1], 1])


@pytest.mark.skipif(os.name == "nt", reason="needs sparse files")
@pytest.mark.parametrize("stated", [4 * len(SAMPLES), 0xFFFFFFFF, 0x7FFFF000])
def test_a_wav_past_4_gib_is_read_to_its_end(tmp_path, stated):
    data = encoded()
    with open(tmp_path / "a.wav", "wb") as file:
        file.write(stating(stated, data))
        file.seek(2**32 + 44)
        file.write(data[44:])
    file = AudioFile(str(tmp_path / "a.wav"))
    assert file.frames == 2**30 + len(SAMPLES)
    np.testing.assert_array_equal(file.read(2**30, len(SAMPLES), 0), SAMPLES[:, 0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (stating(4000, encoded()), "is longer than its header says: 12,004 bytes follow .* -ignore_length"),
        (encoded() + chunk(b"data", bytes(range(200))), "is longer than its header says"),
        (stating(0, encoded(encoding="MS_ADPCM")), "is longer than its header says: it announces 0 of"),
        (encoded("AU") + encoded()[44:], "is longer than its header says"),
        (encoded("NIST") + encoded()[44:], "is longer than its header says"),
        (2 * encoded("AIFF"), "holds 2 files end to end"),
        (encoded() + encoded(rate=16000), "holds WAV files of different rates"),
        (encoded() + encoded()[:-500], "is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_be_more_audio_is_never_dropped(read, data, message):
    with pytest.raises(ValueError, match=rf"a\.wav {message}"):
        read(data)


@pytest.mark.parametrize(
    "tail",
    [
        chunk(b"minf", b"x" * 301) + chunk(b"elm1", b"y" * 301, b"") + chunk(b"wamd", b"z" * 301) + ID3,
        chunk(b"regn", b"x" * 301, b" ") + chunk(b"umid", b"y" * 300),
        chunk(b"LIST", b"x" * 900)[:500],
        ID3 + b"TAG" + b"x" * 125,
        b"APETAGEX" + b"x" * 200,
        bytes(100_000),
        b"\xff" * 512,
        b"stray",
    ],
    ids=range(8),
)
def test_metadata_and_padding_after_the_audio_are_harmless(read, tail):
    np.testing.assert_array_equal(read(encoded() + tail), SAMPLES[:, 0])


@pytest.mark.parametrize(
    ("container", "encoding"), [("WAV", "PCM_16"), ("WAV", "GSM610"), ("AIFF", "PCM_24"), ("FLAC", "PCM_16")]
)
def test_a_tag_before_the_header_is_passed_over(read, container, encoding):
    data = encoded(container, encoding)
    np.testing.assert_array_equal(read(ID3 + data), decoded(data))
    with pytest.raises(ValueError, match="truncated"):
        read(ID3 + data[:-100])


def extensible_wave64(encoding):
    """The format and audio of an extensible WAV in Wave64's chunks, as FFmpeg writes them."""
    wav, guid = encoded("WAVEX", encoding), bytes.fromhex("f3acd3118cd100c04f8edb8a")
    contents = {b"fmt ": wav[20:60], b"data": wav[wav.index(b"data") + 8 :]}
    body = b"".join(name + guid + struct.pack("<Q", 24 + len(data)) + data for name, data in contents.items())
    return encoded("W64")[:16] + struct.pack("<Q", 40 + len(body)) + b"wave" + guid + body


@pytest.mark.parametrize("encoding", ["PCM_24", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
def test_extensible_wave64_is_read_in_its_own_encoding(read, encoding):
    np.testing.assert_array_equal(read(extensible_wave64(encoding)), decoded(encoded("WAVEX", encoding)))
