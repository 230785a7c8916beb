"""Broken front ends, each with the requirements that must catch it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from audioref import LogMel
from audioref_conformance.kinds.signal.log_mel.contract import KIND

FrontEnd = Callable[[Tensor], Tensor]


def _decibels(*settings: int) -> LogMel:
    return LogMel(*settings, log_base=10, floor=1e-10, floor_mode="clamp", mean=0, std=0.1)


def _by_stft(
    sound: LogMel,
    filters: Tensor | None = None,
    window: Tensor | None = None,
    floor: float = 1e-5,
    energy: Callable[[Tensor], Tensor] = lambda spectrum: spectrum.abs() ** 2,
) -> FrontEnd:
    """``sound`` written out with ``torch.stft``, but for the parts that are given."""
    bank = sound.filters if filters is None else filters
    taper = torch.hann_window(sound.win_length) if window is None else window

    def front_end(waves: Tensor) -> Tensor:
        spectrum = torch.stft(waves, sound.n_fft, sound.hop_length, len(taper), taper.to(waves), return_complex=True)
        return torch.log(floor + bank.to(waves) @ energy(spectrum))

    return front_end


@KIND.fault("matches_convention", "tone_in_band")
def rate_left_at_16_khz(*settings: int) -> FrontEnd:
    """Builds its filters for torchaudio's default rate, whatever the audio's."""
    return LogMel(*settings, filterbank_rate=16_000, allow_empty_filters=True)


@KIND.fault("matches_convention", "tone_in_band", mel_scale="slaney")
def htk_scale_for_slaney(*settings: int) -> FrontEnd:
    """Stands in for librosa's filters with torchaudio's default scale."""
    return LogMel(*settings)


@KIND.fault("matches_convention", norm="slaney")
def filters_not_normalised(*settings: int) -> FrontEnd:
    """Leaves its filters at height 1 where equal areas are expected."""
    return LogMel(*settings)


@KIND.fault("matches_convention", power=1)
def power_for_magnitude(*settings: int) -> FrontEnd:
    """Squares the magnitudes that a vocoder expects."""
    return LogMel(*settings)


@KIND.fault("matches_convention", log="ln")
def log10_for_ln(*settings: int) -> FrontEnd:
    """Takes the logarithm to the wrong base."""
    return LogMel(*settings, log_base=10, mean=0, std=1)


@KIND.fault("matches_convention")
def window_length_not_passed(sample_rate: int, n_fft: int, win_length: int, *rest: int) -> FrontEnd:
    """Leaves the window at its default, the whole frame."""
    return LogMel(sample_rate, n_fft, n_fft, *rest)


@KIND.fault("matches_convention")
def window_not_passed(*settings: int) -> FrontEnd:
    """Gives torch.stft no window, so that every frame has hard edges."""
    sound = LogMel(*settings)
    return _by_stft(sound, window=torch.ones(sound.win_length))


@KIND.fault("frame_count", "impulse_aligned", padding="hifigan")
def padded_twice(sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int) -> FrontEnd:
    """Pads as HiFi-GAN does, but leaves torch.stft's own centring on."""
    front_end = LogMel(sample_rate, n_fft, win_length, hop_length, n_mels)
    return lambda waves: front_end(pad(waves, [(n_fft - hop_length) // 2] * 2))


@KIND.fault("matches_convention")
def one_sample_late(*settings: int) -> FrontEnd:
    """Slices the wave from sample 1."""
    return lambda waves: LogMel(*settings, pad_mode="constant")(pad(waves, (-1, 1)))


@KIND.fault("matches_convention")
def decibels_clipped_to_one(*settings: int) -> FrontEnd:
    """Clips to ±1 without scaling the decibels first."""
    return lambda waves: _decibels(*settings)(waves).clamp(-1, 1)


@KIND.fault("matches_convention")
def blocks_padded_separately(*settings: int) -> FrontEnd:
    """Cuts long audio into blocks and reflects at each cut."""
    front_end = LogMel(*settings)

    def in_blocks(waves: Tensor) -> Tensor:
        blocks = [front_end(block)[..., :1000] for block in pad(waves, (0, 1)).split(1000 * front_end.hop_length, -1)]
        return torch.cat(blocks, -1)[..., : front_end.num_frames(waves.shape[-1])] if blocks[1:] else front_end(waves)

    return in_blocks


@KIND.fault("impulse_aligned", "matches_convention")
def padded_on_the_right_only(*settings: int) -> FrontEnd:
    """Has the frame count of centred frames, but each frame starts where its centre should be."""
    front_end = LogMel(*settings, padding="none")
    return lambda waves: front_end(pad(waves, (0, front_end.n_fft)))


@KIND.fault("frame_count", "impulse_aligned")
def hifigan_padding_for_centred(*settings: int) -> FrontEnd:
    """Pads as HiFi-GAN does, which gives a frame fewer and moves the rest by half a hop."""
    return LogMel(*settings, padding="hifigan")


@KIND.fault("frame_count")
def frames_rounded_up(*settings: int) -> FrontEnd:
    """Keeps ceil(n / hop) frames, one too few when the hop divides n."""
    front_end = LogMel(*settings)
    return lambda waves: front_end(waves)[..., : -(-waves.shape[-1] // front_end.hop_length)]


@KIND.fault("finite_on_silence")
def no_floor(*settings: int) -> FrontEnd:
    """Takes the logarithm of zero."""
    return _by_stft(LogMel(*settings), floor=0)


@KIND.fault("finite_on_silence")
def divided_by_the_peak(*settings: int) -> FrontEnd:
    """Normalises a silent wave by zero."""
    return lambda waves: LogMel(*settings)(waves / waves.abs().amax(-1, keepdim=True))


@KIND.fault("batch_independent")
def floor_from_the_batch_maximum(*settings: int) -> FrontEnd:
    """Clamps to 80 dB below the loudest cell of the whole batch."""

    def front_end(waves: Tensor) -> Tensor:
        decibels = _decibels(*settings)(waves)
        return torch.maximum(decibels, decibels.max() - 80)

    return front_end


_FILTERS: dict[tuple[int, int], Tensor] = {}
_WINDOWS: dict[int, Tensor] = {}


@KIND.fault("call_order")
def filters_cached_without_the_rate(*settings: int) -> FrontEnd:
    """Keys a global cache of filters on their shape alone."""
    sound = LogMel(*settings)
    return _by_stft(sound, filters=_FILTERS.setdefault((sound.n_fft, sound.n_mels), sound.filters))


@KIND.fault("call_order")
def window_cached_by_fft_size(*settings: int) -> FrontEnd:
    """Keys a global cache of windows on n_fft."""
    sound = LogMel(*settings)
    return _by_stft(sound, window=_WINDOWS.setdefault(sound.n_fft, torch.hann_window(sound.win_length)))


@KIND.fault("call_order")
def running_peak_as_reference(*settings: int) -> FrontEnd:
    """Measures decibels from the loudest cell that it has ever seen."""
    peaks: list[Tensor] = []

    def front_end(waves: Tensor) -> Tensor:
        decibels = _decibels(*settings)(waves)
        peaks.append(decibels.max())
        return decibels - functools.reduce(torch.maximum, peaks)

    return front_end


@KIND.fault("input_untouched")
def clips_the_wave_in_place(*settings: int) -> FrontEnd:
    """Clamps the caller's tensor."""
    return lambda waves: LogMel(*settings)(waves.clamp_(-1, 1))


@KIND.fault("short_input")
def reflects_only_once(*settings: int) -> FrontEnd:
    """Leaves the padding to torch.stft, which refuses a clip shorter than it."""
    return _by_stft(LogMel(*settings))


_TORCHAUDIO_DEFAULTS: dict[str, Any] = {"n_fft": 400, "win_length": 400, "hop_length": 200, "n_mels": 128}


@KIND.fault("no_empty_filters", sample_rate=16_000, **_TORCHAUDIO_DEFAULTS)
def more_bands_than_the_fft_resolves(*settings: int) -> FrontEnd:
    """Has torchaudio's default sizes, at which four filters fall between bins."""
    return LogMel(*settings, allow_empty_filters=True)


@KIND.fault("floor", log="ln", floor=1e-7)
def another_floor(*settings: int) -> FrontEnd:
    """Keeps its library's floor, where the checkpoint was trained with a lower one."""
    return LogMel(*settings, floor=1e-5, floor_mode="clamp", mean=0, std=1)


@KIND.fault("finite_gradients")
def bare_square_root(*settings: int) -> FrontEnd:
    """Takes the magnitude as the root of a sum of squares, with no small constant under it."""
    return _by_stft(LogMel(*settings), energy=lambda spectrum: (spectrum.real**2 + spectrum.imag**2).sqrt())


@KIND.fault("has_gradient", loss=True)
def detaches_the_wave(*settings: int) -> FrontEnd:
    """Was written for a dataset, and runs without gradients."""
    return torch.no_grad()(LogMel(*settings).forward)


@KIND.fault("host_waits")
def checks_the_range_at_each_call(*settings: int) -> FrontEnd:
    """Asks whether the waves lie within ±1, to print a warning."""
    front_end = LogMel(*settings)

    def checked(waves: Tensor) -> Tensor:
        if torch.max(waves.abs()) > 1:
            print("the waves exceed full scale")
        return front_end(waves)

    return checked
