"""How many samples a clip has."""

from hypothesis import strategies as st

from audioref_conformance.kinds.data.clip_reader.contract import KIND
from audioref_conformance.kinds.data.clip_reader.driver import (
    MP3_RATES,
    Clip,
    durations,
    fewest_channels,
    inputs,
    noise,
    rates,
    read,
    written,
)
from audioref_conformance.kinds.data.clip_reader.survey import read_window, survey
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording, decode
from audioref_conformance.kinds.toolkit import NotApplicable, expect


@KIND.must(
    **inputs(
        [
            # 0.35 · 44,100 is 15,434.999… in floating point.
            {"duration": 0.35, "sample_rate": 44100, "file_rate": 44100, "file_share": 3},
            {"duration": 0.35, "sample_rate": 16000, "file_rate": 22050, "file_share": 3},
            {"duration": 0.102, "sample_rate": 48000, "file_rate": 11025, "file_share": 3},
            {"duration": 0.5, "sample_rate": 16000, "file_rate": 44100, "file_share": 0.01},
        ],
        duration=durations,
        sample_rate=rates,
        file_rate=rates,
        file_share=st.sampled_from([3, 1, 0.5]),
    )
)
def exact_length(trial: ClipReaderTrial, duration: float, sample_rate: int, file_rate: int, file_share: float) -> None:
    """Every clip has ``round(duration * sample_rate)`` samples, whatever the file's rate and length and the position.

    Clips of unequal length don't stack, so training crashes at the first batch that mixes them.
    """
    file_rate = file_rate if trial.traits.resamples else sample_rate
    frames = max(1, round(file_share * duration * file_rate))
    milliseconds = 1000 * frames // file_rate
    with written(trial, noise(frames), file_rate) as path:
        for center in (milliseconds // 2 / 1000, 0.0, milliseconds / 1000):
            clip = read(trial, path, center, duration, sample_rate)
            _expect_length(clip, duration, sample_rate, f" at {center:g} s of a {frames / file_rate:.3f} s file")


@exact_length.also(**inputs([{"duration": 0.5, "sample_rate": 16000}]))
def _at_the_end_of_an_mp3_shorter_than_its_header(trial: ClipReaderTrial, duration: float, sample_rate: int) -> None:
    if "mp3" not in trial.traits.formats or sample_rate not in MP3_RATES or fewest_channels(trial) > 2:
        raise NotApplicable("no MP3 suits the subject")
    with written(trial, noise(round((1 + duration) * sample_rate)), sample_rate, "mp3") as path:
        # The frame count follows the Xing header's name and flags. Real files are a frame or two out.
        data = bytearray(path.read_bytes())
        field = slice(data.index(b"Xing") + 8, data.index(b"Xing") + 12)
        data[field] = (int.from_bytes(data[field], "big") + 2).to_bytes(4, "big")
        path.write_bytes(data)
        mp3 = decode(path)
        clip = read(trial, path, round(mp3.seconds - 0.01, 3), duration, sample_rate)
    place = f" at the end of an MP3 whose header says {mp3.header_frames} frames, of which {len(mp3.samples)} decode,"
    _expect_length(clip, duration, sample_rate, place)


@exact_length.also()
def _length_in_recordings(trial: ClipReaderTrial) -> None:
    def check(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> None:
        rate = trial.traits.sample_rate or (16000 if trial.traits.resamples else recording.rate)
        _expect_length(read_window(trial, recording.path, center, duration, rate), duration, rate, "")

    survey(trial, check)


def _expect_length(clip: Clip | None, duration: float, sample_rate: int, place: str) -> None:
    wanted = duration * sample_rate
    # Half a sample may round either way.
    if clip is not None and abs(len(clip) - wanted) > 0.5 + 1e-6:
        expect(False, f"the clip{place} has {len(clip)} samples; {duration:g} s at {sample_rate} Hz is {round(wanted)}")
