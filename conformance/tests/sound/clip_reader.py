"""Correct clip readers that round, resample, pad, scale and decode otherwise than the reference."""

import functools
import math
import os

import numpy as np
import scipy.signal
import torch

import audioref_conformance as ac


@functools.lru_cache(maxsize=2)
def decoded(path):
    import soundfile

    return soundfile.read(path, always_2d=True)


def fitted(samples, length):
    return np.pad(samples[:length], (0, max(0, length - len(samples))))


@ac.clip_reader()
def rounds_the_centre_and_filters_by_polyphase(path, center, duration, sample_rate):
    frames, rate = decoded(path)
    count = int(duration * rate)
    start = max(0, min(round(center * rate) - count // 2, len(frames) - count))
    window = scipy.signal.resample_poly(frames[start : start + count].mean(axis=1), sample_rate, rate)
    clip = torch.from_numpy(fitted(window, round(duration * sample_rate))).float()
    print("read", path)
    return (clip - clip.mean()) / (clip.var() + 1e-5).sqrt()


@ac.clip_reader(standardized=False, full_scale=None, channel=1, edges="pad")
def resamples_the_file_then_crops_and_peak_normalises_in_half(path, center, duration, sample_rate):
    import soxr

    frames, rate = decoded(path)
    length = round(duration * sample_rate)
    track = np.pad(soxr.resample(frames[:, 1], rate, sample_rate, "LQ"), (length, 2 * length))
    clip = track[length + math.ceil((center - duration / 2) * sample_rate) :][:length]
    return (clip / max(np.abs(clip).max(), 1e-9)).astype(np.float16)


@ac.clip_reader(sample_rate=22050, duration=1.0, zero_pads=False)
def fixes_its_settings_repeats_short_files_and_skips_silence(path, center, duration, sample_rate):
    frames, rate = decoded(path)
    start = max(0, min(int((center - 0.5) * rate), len(frames) - rate))
    window = np.resize(np.clip(np.round(frames[start : start + rate, 0] * 32768), -32768, 32767), rate)
    if np.ptp(window) == 0:
        return None
    # A causal filter, which delays the clip a little.
    if rate != 22050:
        common = math.gcd(rate, 22050)
        up, down = 22050 // common, rate // common
        taps = scipy.signal.firwin(16 * max(up, down) + 1, 0.9 / max(up, down))
        window = scipy.signal.upfirdn(taps, window, up, down)[:22050]
    return ((window - window.mean()) / window.std()).tolist()


@functools.lru_cache(maxsize=2)
def kept_open(path, process):
    import soundfile

    return soundfile.SoundFile(path)


@ac.clip_reader(standardized=False, full_scale=32768, resamples=False, formats=["wav", "flac"])
def keeps_handles_per_process_and_skips_the_edges(path, center, duration, sample_rate):
    file = kept_open(path, os.getpid())
    start, count = round((center - duration / 2) * sample_rate), round(duration * sample_rate)
    if start < 0 or start + count > file.frames:
        return None
    file.seek(start)
    return file.read(count, always_2d=True)[:, 0] * 32768


@ac.clip_reader(edges="pad", formats=["wav"])
def standardises_what_it_read_then_pads_both_sides(path, center, duration, sample_rate):
    frames, rate = decoded(path)
    start, stop = (round((center + side * duration / 2) * rate) for side in (-1, 1))
    window = scipy.signal.resample_poly(frames[max(start, 0) : max(stop, 1), 0], sample_rate, rate)
    window = (window - window.mean()) / (window.std() + 1e-8)
    return fitted(np.pad(window, (round(max(-start, 0) * sample_rate / rate), 0)), round(duration * sample_rate))
