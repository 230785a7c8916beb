"""What a clip reader's adapter takes and returns, and how readers may differ."""

from typing import Any, Protocol

from audioref_conformance.kinds.clip_reader.probes import FORMATS, noise, read, written
from audioref_conformance.kinds.toolkit import AdapterError, Kind, Trait, Trial


class ClipReader(Protocol):
    """``duration`` seconds of the file at ``path``, centred ``center`` seconds into it, at ``sample_rate`` Hz.

    The result is a 1-D tensor, array or list, or None for "skip this one".
    """

    def __call__(self, path: str, center: float, duration: float, sample_rate: int, /) -> Any: ...


def smoke(trial: Trial) -> None:
    traits = trial.traits
    if not traits.formats or not set(traits.formats) <= set(FORMATS):
        raise AdapterError(f"formats must hold some of {', '.join(FORMATS)}, got {traits.formats!r}")
    if traits.channel not in (None, "mean") and not (isinstance(traits.channel, int) and traits.channel >= 0):
        raise AdapterError(f"channel must be an index from 0, 'mean' or None, got {traits.channel!r}")
    if {"wav", "flac"}.isdisjoint(traits.formats):
        raise AdapterError("formats must hold 'wav' or 'flac': positions are checked in lossless files")
    for name in ("sample_rate", "duration", "full_scale"):
        if (value := getattr(traits, name)) is not None and not value > 0:
            raise AdapterError(f"{name} must be above 0, got {value!r}")
    rate, duration = traits.sample_rate or 16000, traits.duration or 0.5
    with written(trial, noise(round(3 * duration * rate)), rate) as path:
        if read(trial, path, 1.5 * duration, duration, rate) is None:
            raise AdapterError("the adapter returned None for the middle of a plain 16-bit file")


KIND = Kind(
    name="clip_reader",
    summary="Reads a fixed-length mono clip around a moment of an audio file, at a chosen sample rate.",
    arguments=("path", "center", "duration", "sample_rate"),
    returns='a 1-D clip, or None for "skip this one"',
    smoke=smoke,
    needs=("soundfile",),
    preload=("scipy.signal",),
    traits={
        "standardized": Trait(True, "Each clip is scaled to mean 0 and deviation 1."),
        "full_scale": Trait(
            1.0,
            "Without standardising, what a full-scale sample becomes; None if each clip gets its own gain.",
            types=(float, type(None)),
        ),
        "channel": Trait(
            None,
            "The channel that it reads, from 0, or 'mean'; None admits channel 0 and the mean.",
            types=(int, str, type(None)),
        ),
        "edges": Trait(
            "shift",
            "A window that overhangs the file is moved inside it, or stays centred and is padded.",
            choices=("shift", "pad"),
        ),
        "zero_pads": Trait(True, "What the file can't fill is zeros (on the right, if windows shift), not repeats."),
        "resamples": Trait(True, "It takes files at any rate; if not, they are already at `sample_rate`."),
        "sample_rate": Trait(None, "The only rate that it gives, in Hz, if that is fixed.", types=(int, type(None))),
        "duration": Trait(None, "The only duration that it gives, in s, if that is fixed.", types=(float, type(None))),
        "formats": Trait(FORMATS, "The formats that it reads, of 'wav', 'flac', 'ogg' and 'mp3'.", types=(tuple, list)),
    },
)
