"""The variations that a subject of the kind ``clip_reader`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait

FORMATS = ("wav", "flac", "ogg", "mp3")


class ClipReaderTraits(Traits):
    standardized: bool = trait("Each clip is scaled to mean 0 and deviation 1.", default=True)
    full_scale: float | None = trait(
        "Without standardising, what a full-scale sample becomes; None if each clip gets its own gain.", default=1.0
    )
    channel: int | str | None = trait(
        "The channel that it reads, from 0, or 'mean'; None admits channel 0 and the mean.", default=None
    )
    edges: Literal["shift", "pad"] = trait(
        "A window that overhangs the file is moved inside it, or stays centred and is padded.", default="shift"
    )
    zero_pads: bool = trait(
        "What the file can't fill is zeros (on the right, if windows shift), not repeats.", default=True
    )
    resamples: bool = trait("It takes files at any rate; if not, they are already at `sample_rate`.", default=True)
    sample_rate: int | None = trait("The only rate that it gives, in Hz, if that is fixed.", default=None)
    duration: float | None = trait("The only duration that it gives, in s, if that is fixed.", default=None)
    formats: tuple[str, ...] | list[str] = trait(
        "The formats that it reads, of 'wav', 'flac', 'ogg' and 'mp3'.", default=FORMATS
    )


ClipReaderTrial = Trial[ClipReaderTraits]
