"""The requirements again, on the user's recordings. Samples are passed as they are, whatever the file's rate."""

from collections.abc import Iterator

import numpy as np

from audioref_conformance.kinds.recordings import Recording, user_recordings
from audioref_conformance.kinds.signal.log_mel import inputs
from audioref_conformance.kinds.signal.log_mel.clip import Clip
from audioref_conformance.kinds.signal.log_mel.convention import Settings, usual_convention
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd, settings_for
from audioref_conformance.kinds.signal.log_mel.requirements import signals
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTrial
from audioref_conformance.kinds.toolkit import NotApplicable

_EXCERPT_HOPS = 256
_EXCERPTS = {"quick": 2, "default": 4, "thorough": 64}  # spread from a file's start to its end


@signals.matches_convention.also()
def _convention(trial: LogMelTrial) -> None:
    for clip in _excerpts(trial):
        clip.expect_convention()


@signals.frame_count.also()
def _frame_count(trial: LogMelTrial) -> None:
    for clip in _whole_files(trial, short=False):
        clip.expect_frame_count()


@signals.finite_on_silence.also()
def _finite(trial: LogMelTrial) -> None:
    for clip in _whole_files(trial, short=False):
        clip.expect_finite()


@signals.batch_independent.also()
def _beside_a_loud_clip(trial: LogMelTrial) -> None:
    for clip in _excerpts(trial):
        neighbour = inputs.sweep(len(clip.wave), clip.declared.hop_length)
        clip.expect_same(clip.front_end.on_batch(np.stack([neighbour, clip.wave])).values[1], "beside a loud clip")


@signals.short_input.also()
def _short_files(trial: LogMelTrial) -> None:
    for clip in _whole_files(trial, short=True):
        clip.expect_frame_count()
        clip.expect_finite()


def _whole_files(trial: LogMelTrial, short: bool) -> Iterator[Clip]:
    for recording, settings in _recordings(trial, short):
        yield Clip(FrontEnd(trial, settings), recording.samples[:, 0], rate=recording.rate)


def _excerpts(trial: LogMelTrial) -> Iterator[Clip]:
    for recording, settings in _recordings(trial, short=False):
        front_end, wave = FrontEnd(trial, settings), recording.samples[:, 0]
        length = min(settings.n_fft + _EXCERPT_HOPS * settings.hop_length, len(wave))
        count = min(-(-len(wave) // length), _EXCERPTS[trial.profile])
        for start in np.linspace(0, len(wave) - length, count, dtype=int).tolist():
            trial.begin(f"{recording.name}, samples {start} to {start + length}, settings={settings}")
            yield Clip(front_end, wave[start : start + length], start, recording.rate)


def _recordings(trial: LogMelTrial, short: bool) -> Iterator[tuple[Recording, Settings]]:
    """The files that are shorter than one frame, or the others, each with settings for its rate if there are any."""
    choices, used = settings_for(trial.traits), False
    for recording in user_recordings(trial):
        settings = next((choice for choice in choices if choice.sample_rate == recording.rate), choices[0])
        samples = len(recording.samples)
        if (samples < settings.n_fft) == short and usual_convention(trial.traits, settings).count_frames(samples):
            trial.step(f"settings={settings}")
            used = True
            yield recording, settings
    if not used:
        raise NotApplicable("no recording has a suitable length")
