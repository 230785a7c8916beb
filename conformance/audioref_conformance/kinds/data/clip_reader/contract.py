"""What a clip reader's adapter takes and returns, and how readers may differ."""

from audioref_conformance.kinds.data.clip_reader.driver import noise, read, written
from audioref_conformance.kinds.data.clip_reader.traits import FORMATS, ClipReaderTraits, ClipReaderTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def smoke(trial: ClipReaderTrial) -> None:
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
    returns=(
        "`duration` seconds of the file, centred `center` seconds into it, as a 1-D tensor, array or list; or None for "
        '"skip this one"'
    ),
    smoke=smoke,
    needs=("soundfile",),
    preload=("scipy.signal",),
    traits=ClipReaderTraits,
    template=template_beside(__file__),
)
