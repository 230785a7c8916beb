"""That the samples are the file's, in every encoding and after any seek."""

import numpy as np

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    MP3_RATES,
    fewest_channels,
    noise,
    read_sound,
    tones,
    written,
)
from audioref_conformance.kinds.data.clip_reader.matching import locate
from audioref_conformance.kinds.data.clip_reader.oracle import expect_decoded_window
from audioref_conformance.kinds.data.clip_reader.survey import centers, read_window, survey, window_duration
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording, decode
from audioref_conformance.kinds.toolkit import expect

_ENCODINGS = {
    "wav": ("PCM_16", "PCM_24", "PCM_32", "PCM_U8", "FLOAT", "DOUBLE"),
    "flac": ("PCM_16", "PCM_24"),
    "ogg": ("VORBIS",),
    "mp3": ("MPEG_LAYER_III",),
}


def encodings(trial: ClipReaderTrial, *suffixes: str) -> list[tuple[str, str]]:
    """Those that the subject reads, and that can be written at its rate and with its channel."""
    rate = trial.traits.sample_rate or 16000
    writable = {"mp3": rate in MP3_RATES and fewest_channels(trial) <= 2, "ogg": 8000 <= rate <= 192_000}
    suited = [suffix for suffix in suffixes if suffix in trial.traits.formats and writable.get(suffix, True)]
    return [(suffix, encoding) for suffix in suited for encoding in _ENCODINGS[suffix]]


@KIND.must(pinned=lambda trial: [{"suffix": s, "encoding": e} for s, e in encodings(trial, *_ENCODINGS)])
def any_encoding(trial: ClipReaderTrial, suffix: str, encoding: str) -> None:
    """Integer, floating-point and compressed files all give their samples, and on one scale.

    Integers left unscaled are 32,768 times too loud, so that a corpus of mixed encodings trains on two levels.
    """
    traits = trial.traits
    rate, duration = traits.sample_rate or 16000, traits.duration or 0.25
    with written(trial, noise(round(3 * duration * rate)), rate, suffix, encoding) as path:
        signal = decode(path).samples[:, 0]
        # From the first frame, so that no seek has a part in it.
        match = locate(read_sound(trial, path, duration / 2, duration, rate), signal)
    expect(match.holds, f"the clip differs from the file's samples by {match.error:.3g} of full scale")
    if not traits.standardized and traits.full_scale is not None:
        full_scale, zero = 1 / match.scale, 0 - match.offset / match.scale
        # Some readers divide 8-bit samples by 127 and not 128, or centre them on 127.5.
        expect(
            abs(full_scale / traits.full_scale - 1) <= 2**-6 and abs(match.offset) <= 2**-6,
            f"full scale comes out as {full_scale:.6g} and zero as {zero:.3g}, not as {traits.full_scale:g} and 0 "
            "(if each clip is given its own gain, declare full_scale=None)",
        )


@KIND.must()
def reads_recordings(trial: ClipReaderTrial) -> None:
    """With ``--audio``, every recording that decodes, in a format that the subject declares, is read without an error.

    That holds for M4A and WebM files too. The other requirements leave out the recordings that fail here.

    The run stops when the sampler first draws that file, which may be hours in.
    """

    def check(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> None:
        fixed = trial.traits.sample_rate
        for rate in [fixed] if fixed else {recording.rate, 16000 if trial.traits.resamples else recording.rate}:
            read_window(trial, recording.path, center, duration, rate)

    survey(trial, check, must_read=True)


# The user's recordings come first, so that a failure names their files.
@KIND.must()
def matches_full_decode(trial: ClipReaderTrial) -> None:
    """At the file's own rate, each clip holds the samples that decoding the whole file gives there, in any order.

    After a seek, some decoders return shifted or damaged audio without an error, most often in Ogg and MP3 files.
    """
    survey(trial, expect_decoded_window, at_file_rate=True)


@matches_full_decode.also(pinned=lambda trial: [{"suffix": s} for s in dict(encodings(trial, "flac", "ogg", "mp3"))])
def _matches_in_written_files(trial: ClipReaderTrial, suffix: str) -> None:
    rate, duration = trial.traits.sample_rate or 44100, window_duration(trial)
    # Tones pack a second into an Ogg page. Their onsets make an MP3 frame borrow bytes from the quiet before it.
    frames = round((3.7 + 3 * duration) * rate)
    signal = tones(frames, rate, [rate / 97, rate / 43, rate / 17]) * np.where(np.arange(frames) % 9001 < 6000, 1, 0.01)
    with written(trial, signal + noise(frames) * (suffix != "ogg") * np.abs(signal), rate, suffix) as path:
        recording = decode(path)
        for center in centers(recording, duration, 24):
            trial.begin(f"a {recording.seconds:.1f} s .{suffix} file at {rate} Hz, {duration:g} s at {center:.3f} s")
            expect_decoded_window(trial, recording, center, duration)
