"""What a front end must do with the signals that the suite makes."""

import contextlib
from typing import Any

import numpy as np
import torch
from hypothesis import assume, strategies as st

from audioref_conformance.kinds.host_waits import expect_few_waits, on_a_gpu
from audioref_conformance.kinds.signal.log_mel import inputs
from audioref_conformance.kinds.signal.log_mel.clip import Clip
from audioref_conformance.kinds.signal.log_mel.contract import KIND
from audioref_conformance.kinds.signal.log_mel.convention import Settings, allowed_conventions, usual_convention
from audioref_conformance.kinds.signal.log_mel.diagnosis import probe
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd, is_usable, settings_for
from audioref_conformance.kinds.signal.log_mel.oracle import Oracle
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect

_SIGNALS = {"noise": inputs.noise, "sweep": inputs.sweep}
# The window's kind, an odd length and pre-emphasis each move a frame's centre by half a sample.
_CENTRE_SLACK = 2


def _drawn(**strategies: Any) -> Any:
    return lambda trial: {"settings": st.sampled_from(settings_for(trial.traits)), **strategies}


def _each_setting(*cases: dict[str, Any]) -> Any:
    return lambda trial: [{"settings": s, **more} for s in settings_for(trial.traits) for more in cases or [{}]]


def _first_setting(*cases: dict[str, Any]) -> Any:
    return lambda trial: _each_setting(*cases)(trial)[: len(cases)]


def _length(settings: Settings, hops: int, extra: int = 0) -> int:
    """``hops`` hops and ``extra`` samples more than a whole number of hops that any padding can handle."""
    return (settings.n_fft // settings.hop_length + 2 + hops) * settings.hop_length + extra


def _noise(settings: Settings, hops: int = 8, seed: int = 0) -> np.ndarray:
    return inputs.noise(_length(settings, hops), settings.hop_length, seed)


def _silence(settings: Settings, sound_first: bool = False) -> np.ndarray:
    sound = _noise(settings)
    return np.concatenate([sound if sound_first else np.zeros_like(sound), np.zeros_like(sound)])


def _explanation(trial: LogMelTrial, settings: Settings) -> str:
    return f" {probe(trial, settings).explanation}".rstrip() if trial.traits.standard else ""


@KIND.must(
    applies={"standard": [True]},
    given=_drawn(signal=st.sampled_from(list(_SIGNALS)), hops=st.integers(0, 30), extra=st.integers(0, 99)),
    # Past a thousand frames, code that works in blocks has seams.
    pinned=lambda trial: [
        *_each_setting({"signal": "sweep", "hops": 20, "extra": 0})(trial),
        *_first_setting({"signal": "noise", "hops": 1100, "extra": 1})(trial),
    ],
    cost=3,
)
def matches_convention(trial: LogMelTrial, settings: Settings, signal: str, hops: int, extra: int) -> None:
    """The output is the mel spectrogram that the settings and traits describe, within float32 rounding, under some
    compression that keeps order. If the trait `log` names the compression, the values match it too. A failure names
    the convention that does fit.

    A vocoder or pretrained model that is given another convention than its own still runs, and gives worse results.
    """
    wave = _SIGNALS[signal](_length(settings, hops, extra), settings.hop_length, extra)
    Clip(FrontEnd(trial, settings), wave).expect_convention()
    # A constant keeps every order, so most of the probe's cells must lie between the output's floor and its ceiling.
    values = probe(trial, settings).features.values
    between = np.mean((values.min() < values) & (values < values.max()))
    expect(between > 0.25, f"on noise at −5 to −35 dB, {1 - between:.0%} of the values are at their floor or ceiling")


@KIND.must(
    given=_drawn(hertz=st.sampled_from([1000, *range(200, 8000, 100), 10_000, 15_000])),
    pinned=_each_setting({"hertz": 1000}, {"hertz": 3000}),
    cost=2,
)
def tone_in_band(trial: LogMelTrial, settings: Settings, hertz: int) -> None:
    """A steady tone is loudest in the band that covers its frequency, or in the next one.

    Filters for the wrong rate or range put every pitch in the wrong band, and no other model can read the features.
    """
    candidates = allowed_conventions(trial.traits, settings, "mel_scale", "norm")
    reckoned = hertz * candidates[0].filterbank_rate / settings.sample_rate
    assume(hertz < settings.sample_rate / 2 and all(c.edges[1] < reckoned < c.edges[-2] for c in candidates))
    # Filters of the subject's own may leave this frequency out.
    assume(
        trial.traits.filters is None or candidates[0].filters()[:, hertz * settings.n_fft // settings.sample_rate].any()
    )
    wave = inputs.tone(_length(settings, 4) + settings.n_fft, hertz / settings.sample_rate)
    values = FrontEnd(trial, settings)(wave).values
    assume(values.size and np.isfinite(values).all())
    middle = values[:, values.shape[1] // 2]
    loudest = np.flatnonzero(middle == middle.max())  # several, under a ceiling
    oracle = Oracle(wave)
    energies = [oracle.energies(candidate) for candidate in candidates]
    expected = sorted({int(energy[:, energy.shape[1] // 2].argmax()) for energy in energies})
    if np.abs(loudest[:, None] - expected).min() > 1:
        bands = " or ".join(map(str, expected))
        raise Violation(f"a {hertz} Hz tone peaks in band {loudest[0]}, not {bands}.{_explanation(trial, settings)}")


@KIND.must(
    given=_drawn(hops=st.integers(0, 40), extra=st.integers(0, 511)),
    pinned=_each_setting({"hops": 3, "extra": 0}, {"hops": 3, "extra": -1}, {"hops": 3, "extra": 1}),
    cost=2,
)
def frame_count(trial: LogMelTrial, settings: Settings, hops: int, extra: int) -> None:
    """The number of frames follows from the declared padding at every length: 1 + n // hop_length when centred.

    One frame more or less than the waveform implies misaligns crops, durations and pitch, or breaks a batch.
    """
    wave = inputs.noise(_length(settings, hops, extra), settings.hop_length)
    Clip(FrontEnd(trial, settings), wave).expect_frame_count()


@KIND.must(
    given=_drawn(frame=st.integers(0, 60), late=st.booleans()),
    pinned=_each_setting({"frame": 40, "late": False}, {"frame": 40, "late": True}),
    cost=2,
)
def impulse_aligned(trial: LogMelTrial, settings: Settings, frame: int, late: bool) -> None:
    """A click is loudest in the frame whose centre is nearest, even two samples from the midpoint between two frames.

    Frames that are shifted against the audio teach a vocoder a delay, and move every boundary that a model predicts.
    """
    declared = usual_convention(trial.traits, settings)
    frame += settings.n_fft // settings.hop_length + 1  # clear of its own reflection
    position = round(declared.centre(frame + 0.5)) + (_CENTRE_SLACK if late else -_CENTRE_SLACK)
    assume(settings.hop_length > 2 * _CENTRE_SLACK)
    values = FrontEnd(trial, settings)(inputs.click(position + _length(settings, 2), position)).values
    # Without a floor the silent frames are −∞, which is for finite_on_silence to say.
    loudness = np.nan_to_num(values, nan=0, neginf=-1e30).sum(axis=0)
    assume(frame + 1 < len(loudness))
    if loudness[frame + late] < loudness.max():
        raise Violation(
            f"a click at sample {position} is loudest in frame {loudness.argmax()}, but with "
            f"padding={declared.padding!r} frame {frame + late} is nearest.{_explanation(trial, settings)}"
        )


@KIND.must(pinned=_each_setting({"sound_first": False}, {"sound_first": True}))
def finite_on_silence(trial: LogMelTrial, settings: Settings, sound_first: bool) -> None:
    """Digital silence gives finite values, alone or after sound.

    Padded and gated recordings hold exact zeros, and one −∞ in a batch turns every weight into NaN.
    """
    Clip(FrontEnd(trial, settings), _silence(settings, sound_first)).expect_finite()


@KIND.must(pinned=_each_setting())
def floor(trial: LogMelTrial, settings: Settings) -> None:
    """If the trait `floor` is declared, digital silence comes out at that energy.

    Pauses and the top bands of real speech lie near the floor, so another one gives a checkpoint inputs that it never
    saw, in a tenth of all cells or more.
    """
    if (declared := trial.traits.floor) is None:
        raise NotApplicable("the subject declares no floor")
    clip, convention = Clip(FrontEnd(trial, settings), _silence(settings)), probe(trial, settings).convention
    clip.expect_finite()
    least, most = (float(side.min()) for side in clip.energies(convention.power))
    if least <= declared <= most:
        return
    # A constant under the magnitude's root, as in VITS, lifts each band by its own amount, and may hide the floor.
    bands = clip.features.values.min(axis=1)
    if (
        declared < least <= declared + Oracle(clip.wave).bounds(convention)[1].min()
        and (bands == bands.min()).sum() == 1
    ):
        raise NotApplicable("silence never reaches its floor")
    raise Violation(f"silence gives {bands.min():.6g}, which is an energy of {most:.3g}; the floor is {declared:g}")


def _gradient(trial: LogMelTrial, settings: Settings, wave: np.ndarray) -> torch.Tensor | None:
    """Of the output's sum at the wave, if it has one. Only a front end that is declared a loss must take such input."""
    front_end = FrontEnd(trial, settings)
    given = front_end.as_input(wave[None]).requires_grad_()
    with contextlib.nullcontext() if trial.traits.loss else contextlib.suppress(RuntimeError, TypeError, ValueError):
        output = front_end.implementation(given.clone())
        if isinstance(output, torch.Tensor) and output.requires_grad:
            # Random weights, since a sum of normalised features is constant.
            return torch.autograd.grad(output, given, torch.rand_like(output), allow_unused=True)[0]
    return None


@KIND.must(pinned=_first_setting({"sound_first": True}, {"sound_first": False}))
def finite_gradients(trial: LogMelTrial, settings: Settings, sound_first: bool) -> None:
    """Where the output has a gradient, it is finite on digital silence, alone or after sound. If nothing is ever
    trained through the front end, its adapter may detach the output.

    A bare square root has no slope at 0. In a mel loss, one silent frame of the generator's output turns every weight
    into NaN.
    """
    wave = _silence(settings, sound_first)
    if not np.isfinite(FrontEnd(trial, settings)(wave).values).all():
        raise NotApplicable("its values aren't finite: see log_mel.finite_on_silence")
    if (gradient := _gradient(trial, settings, wave)) is None:
        raise NotApplicable("its output has no gradient")
    bad = int((~gradient.isfinite()).sum())
    expect(not bad, f"the gradient isn't finite at {bad} of {len(wave)} samples")


@KIND.must(applies={"loss": [True]}, pinned=_first_setting({}))
def has_gradient(trial: LogMelTrial, settings: Settings) -> None:
    """A front end that is declared a `loss` passes a gradient to the wave.

    The mel loss is logged and even falls, but the generator learns nothing from it.
    """
    gradient = _gradient(trial, settings, _noise(settings))
    expect(
        gradient is not None and gradient.any(), "no gradient reaches the wave: is it detached, or sent through NumPy?"
    )


@KIND.must(
    applies={"batched": [True]},
    given=_drawn(levels_db=st.lists(st.sampled_from([0, -20, -60, -90]), min_size=2, max_size=5)),
    pinned=_first_setting({"levels_db": [0, -60, -90]}, {"levels_db": [0] * 33}),
    cost=4,
)
def batch_independent(trial: LogMelTrial, settings: Settings, levels_db: list[int]) -> None:
    """Each clip in a batch gets the values that it gets alone, however loud the others are.

    With a floor or scale taken from the whole batch, a clip's features change with its neighbours, and differ between
    training and inference.
    """
    front_end = FrontEnd(trial, settings)
    waves = np.stack([_noise(settings, 4, row) * np.float32(10 ** (level / 20)) for row, level in enumerate(levels_db)])
    for row, values in enumerate(front_end.on_batch(waves).values):
        Clip(front_end, waves[row]).expect_same(values, f"as row {row} of the batch")


def _changes(trial: LogMelTrial) -> list[dict[str, Any]]:
    settings = settings_for(trial.traits)[0]
    changes = [
        {name: value * 2 if name in ("sample_rate", "n_fft") else value // 2}
        for name, value in settings._asdict().items()
    ]
    usable = [change for change in changes if is_usable(trial.traits, settings._replace(**change))]
    if trial.traits.filterbank_rate:  # then the rate is meant to have no effect
        usable = [change for change in usable if "sample_rate" not in change]
    return [{"settings": settings, "change": change} for change in [{}, *usable]]


@KIND.must(pinned=_changes)
def call_order(trial: LogMelTrial, settings: Settings, change: dict[str, int]) -> None:
    """A call leaves no trace. The same clip gives the same values after other clips and after a front end with one
    other setting was used, and that second front end doesn't give the first one's values.

    With filters or a window cached under too short a key, whichever settings come first are used for all: a loss at
    several resolutions, or validation at another rate, is silently wrong.
    """
    first = Clip(FrontEnd(trial, settings), _noise(settings, 16) * np.float32(0.01))
    if change:
        second = FrontEnd(trial, settings._replace(**change))(first.wave).values
        # Bit-equal values can't come from other settings, even after a normalisation.
        if np.array_equal(second, first.features.values) and second.min() < second.max():
            raise Violation(
                f"{change} changes nothing: the setting is ignored, or missing from a cache's key."
                f"{_explanation(trial, settings) or _explanation(trial, settings._replace(**change))}"
            )
    first.front_end(_noise(settings, 23, seed=1))
    first.expect_same(first.front_end(first.wave).values, "when the same call is repeated later")


@KIND.must(pinned=_first_setting({"peak": 0.9}, {"peak": 1.5}))
def input_untouched(trial: LogMelTrial, settings: Settings, peak: float) -> None:
    """The caller's wave is left as it was.

    Datasets return the wave beside its mel, so scaling or clipping it in place changes the training target.
    """
    front_end = FrontEnd(trial, settings)
    wave = _noise(settings)
    given = front_end.as_input((wave * np.float32(peak / np.abs(wave).max()))[None])
    before = given.clone()
    with contextlib.suppress(Exception) if peak > 1 else contextlib.nullcontext():  # it may refuse values beyond ±1
        front_end.raw_output(given)
    expect(torch.equal(given, before), "the call changed the wave that it was given")


@KIND.should(
    applies={"padding": ["center", "hifigan"]},
    given=_drawn(samples=st.integers(1, 1100)),
    pinned=lambda trial: [
        {"settings": settings, "samples": samples}
        for settings in settings_for(trial.traits)
        for samples in (1, settings.hop_length + 1, settings.n_fft // 2)
    ],
    cost=3,
)
def short_input(trial: LogMelTrial, settings: Settings, samples: int) -> None:
    """A clip that is shorter than the padding gives finite values, and the usual number of frames.

    torch's reflection raises on such a clip, so one short file ends a run, hours in.
    """
    assume(usual_convention(trial.traits, settings).count_frames(samples))
    clip = Clip(FrontEnd(trial, settings), inputs.noise(samples, settings.hop_length))
    clip.expect_frame_count()
    clip.expect_finite()


@KIND.should(pinned=_each_setting())
def no_empty_filters(trial: LogMelTrial, settings: Settings) -> None:
    """Every band responds to white noise.

    A filter that is narrower than the FFT's bins, or lies above half the rate, gives a constant: an input that is
    wasted, and a division by zero when bands are normalised.
    """
    values = probe(trial, settings).features.values
    dead = np.flatnonzero((values == values[:, :1]).all(axis=1)).tolist()
    expect(not dead, f"bands {dead} of {settings.n_mels} stay constant on noise")


@KIND.should()
def host_waits(trial: LogMelTrial) -> None:
    """A front end that computes on the GPU doesn't make the CPU wait for it, after its first call.

    A range check or a window that is sent again at each call empties the GPU's queue, at every scale of a mel loss.
    """
    settings = settings_for(trial.traits)[0]
    wave = inputs.noise(2 * settings.n_fft + 8 * settings.hop_length, settings.hop_length)
    with on_a_gpu(trial):
        with trial.device:  # A tensor inside a closure can't be moved afterwards.
            front_end = FrontEnd(trial, settings)
        waves = front_end.as_input(wave[None])
        try:
            expect_few_waits(lambda: front_end.implementation(waves), 0, "a call")
        finally:
            front_end.modules.cpu()  # The adapter may use the same module every time.
