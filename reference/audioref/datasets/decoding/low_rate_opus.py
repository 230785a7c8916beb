"""Ogg Opus at the rate that it was made from. FFmpeg decodes only at 48 kHz, so libsndfile decodes these packets."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile

from audioref.datasets.decoding.mono import to_mono
from audioref.datasets.decoding.packet_reader import PacketReader

OPUS_RATE = 48_000


def decoding_rate(header: bytes) -> int:
    """The lowest of Opus's five rates that holds the original, whose rate the header may state."""
    original = int.from_bytes(header[12:16], "little") or OPUS_RATE
    return next((rate for rate in (8000, 12_000, 16_000, 24_000) if rate >= original), OPUS_RATE)


def read_low_rate(reader: PacketReader, rate: int, start: int, count: int, channel: int | str) -> np.ndarray:
    """Float32 (count,) from sample ``start``, both counted at ``rate`` Hz."""
    step = OPUS_RATE // rate
    # Two seconds more of lead-in: these files are mostly speech, whose decoder settles slowly.
    begin = max(0, start * step - 2 * OPUS_RATE)
    lead_in, window = reader.packets_for(begin, (start + count) * step - begin)
    packets = [*lead_in, *window]
    if not packets:
        return np.empty(0, np.float32)

    # The packets become a small file of their own, which is decoded from its start.
    index, pre_skip = reader.index, int.from_bytes(reader.stream.header[10:12], "little")
    buffer = io.BytesIO()
    # One packet on each page: libsndfile refuses a stream whose first page ends inside a packet.
    with av.open(buffer, "w", format="ogg", container_options={"page_duration": "1"}) as output:
        stream = output.add_stream_from_template(reader.stream.audio)
        time = -pre_skip
        for number, _, packet in packets:
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base = stream, Fraction(1, OPUS_RATE)
            copy.pts = copy.dts = time
            copy.duration = duration = int(index.counts[number]) + index.delays.get(number, 0)
            output.mux(copy)
            time += duration
    buffer.seek(0)
    try:
        decoded = soundfile.read(buffer, dtype="float32", always_2d=True)[0]
    except soundfile.LibsndfileError as error:
        raise ValueError(f"is damaged near {start / rate:.3f} s: {error.error_string}") from None
    # The small file and the recording's last packet in it end together.
    number, sample, _ = packets[-1]
    first = start - (sample + int(index.counts[number]) - time) // step
    return to_mono(decoded[first : first + count], channel)
