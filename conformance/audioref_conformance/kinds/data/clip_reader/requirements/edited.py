"""That positions stay right in files whose headers no longer describe them.

These are shoulds, since most corpora hold no such file. On one of the user's own, ``matches_full_decode`` is a must.
"""

from audioref_conformance.kinds.data.clip_reader import edits
from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import Clip, usable
from audioref_conformance.kinds.data.clip_reader.matching import locate
from audioref_conformance.kinds.data.clip_reader.oracle import expect_decoded_window
from audioref_conformance.kinds.data.clip_reader.requirements.decoding import encodings
from audioref_conformance.kinds.data.clip_reader.survey import Refusal, read_window, window_duration
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording
from audioref_conformance.kinds.toolkit import NotApplicable, expect

# Decoders differ in whether they keep the padding, header frame and delay at a join: under five MP3 frames in all.
_JOIN_SLACK = 5 * 1152


@KIND.should()
def exact_in_cut_files(trial: ClipReaderTrial) -> None:
    """In a FLAC file that was cut without re-encoding, a clip holds the full decode's samples, or is refused.

    `ffmpeg -ss 7 -i a.flac -c copy` keeps the old frame numbers. A seek by them gives audio from 7 s before the label.
    """
    rate, duration = _settings(trial, "flac")
    with edits.cut_flac(trial, rate, 2 + 4 * duration) as recording:
        _expect_decoded_middle(trial, recording, duration, "cut with -c copy")


@KIND.should()
def exact_in_reencoded_files(trial: ClipReaderTrial) -> None:
    """In an Ogg file whose pages state wrong positions, a clip holds the full decode's samples, or is refused.

    `ffmpeg -i a.ogg b.ogg` writes such pages. A seek by them shifts some clips by hundreds of samples.
    """
    rate, duration = _settings(trial, "ogg")
    with edits.reencoded_ogg(trial, rate, 4 + 4 * duration) as recording:
        _expect_decoded_middle(trial, recording, duration, "re-encoded by FFmpeg")


@KIND.should(pinned=lambda trial: [{"suffix": suffix} for suffix, _ in encodings(trial, "ogg", "mp3")])
def reaches_joined_parts(trial: ClipReaderTrial, suffix: str) -> None:
    """In Ogg or MP3 files joined end to end, a position in the second part gives that part's audio, or is refused.

    Stream recorders and `cat` write such files. A reader that stops at the first part pairs every later label with the
    end of that part, or with silence.
    """
    rate, duration = _settings(trial, suffix)
    seconds = 2 * duration + 4 * _JOIN_SLACK / rate
    with edits.joined(trial, rate, seconds, suffix) as recording:
        center = round(1.5 * seconds, 3)
        trial.begin(f"two {seconds:.2f} s .{suffix} files at {rate} Hz joined, {duration:g} s at {center:.3f} s")
        try:
            clip = _read_or_refuse(trial, recording, center, duration)
        except Refusal as refusal:
            raise NotApplicable(f"the subject refuses the position: it {refusal}") from None
        start = round((center - duration / 2) * rate)
        nearby = recording.samples[start - _JOIN_SLACK : start + round(duration * rate) + _JOIN_SLACK, 0]
        expect(locate(usable(clip), nearby).holds, "the clip is not the second part's audio at that position")


def _settings(trial: ClipReaderTrial, suffix: str) -> tuple[int, float]:
    if not encodings(trial, suffix):
        raise NotApplicable(f"no .{suffix} file suits the subject")
    return trial.traits.sample_rate or 44100, window_duration(trial)


def _read_or_refuse(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> Clip:
    clip = read_window(trial, recording.path, center, duration, recording.rate)
    if clip is None:
        raise Refusal("gave None")
    return clip


def _expect_decoded_middle(trial: ClipReaderTrial, recording: Recording, duration: float, history: str) -> None:
    """A reader may refuse some windows, as those before a cut file's first frame number, and misplace others."""
    refusals = []
    centers = [round(share * recording.seconds, 3) for share in (0.3, 0.7, 0.5)]
    for center in centers:
        trial.begin(f"a {recording.seconds:.1f} s {recording.path.suffix} file {history}, at {center:.3f} s")
        try:
            _read_or_refuse(trial, recording, center, duration)
            expect_decoded_window(trial, recording, center, duration)
        except Refusal as refusal:
            refusals.append(refusal)
    if len(refusals) == len(centers):
        raise NotApplicable(f"the subject refuses the file: it {refusals[0]}")
