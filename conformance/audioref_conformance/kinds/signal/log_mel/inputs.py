"""Test signals, as float32 (n,) within [−1, 1]."""

import numpy as np

_LEVEL_RANGE_DB = 30


def noise(samples: int, hop_length: int, seed: int = 0) -> np.ndarray:
    """White noise with a new level every two hops, so that frames tell their position and all bands share a range."""
    generator = np.random.default_rng(seed)
    knots = np.arange(0, samples + 2 * hop_length, 2 * hop_length)
    decibels = np.interp(np.arange(samples), knots, generator.uniform(-_LEVEL_RANGE_DB, 0, len(knots)))
    return (generator.uniform(-0.9, 0.9, samples) * 10 ** (decibels / 20)).astype(np.float32)


def sweep(samples: int, hop_length: int, seed: int = 0) -> np.ndarray:
    """A tone that rises from 0 Hz to half the rate, over quieter noise and a constant offset."""
    phase = np.pi * np.arange(samples) ** 2 / (2 * samples)
    return (0.5 * np.sin(phase) + 0.3 * noise(samples, hop_length, seed) + 0.05).astype(np.float32)


def tone(samples: int, cycles_per_sample: float) -> np.ndarray:
    return (0.5 * np.sin(2 * np.pi * cycles_per_sample * np.arange(samples))).astype(np.float32)


def click(samples: int, position: int) -> np.ndarray:
    wave = np.zeros(samples, np.float32)
    wave[position] = 0.9
    return wave
