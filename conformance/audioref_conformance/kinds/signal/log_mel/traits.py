"""The variations that a subject of the kind ``log_mel`` may declare."""

from typing import Any, Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class LogMelTraits(Traits):
    sample_rate: int | None = trait(
        "The rate of its audio in Hz, if the subject has only one. Otherwise the suite tries several.", default=None
    )
    n_fft: int | None = trait(
        "Its FFT size, if the subject has only one. Otherwise the suite tries several.", default=None
    )
    win_length: int | None = trait(
        "Its window's length, if the subject has only one. Otherwise the suite tries several.", default=None
    )
    hop_length: int | None = trait(
        "Its hop, if the subject has only one. Otherwise the suite tries several.", default=None
    )
    n_mels: int | None = trait(
        "Its number of bands, if the subject has only one. Otherwise the suite tries several.", default=None
    )
    batched: bool = trait("False if it takes one wave (n,) at a time.", default=True)
    padding: Literal["center", "hifigan", "none", "snip"] = trait(
        "Samples added at each end: n_fft // 2, (n_fft − hop_length) // 2, or none, with frames that span n_fft "
        "('none') or only win_length ('snip').",
        default="center",
    )
    drops_last_frame: bool = trait("True if it leaves out the last frame, as Whisper does.", default=False)
    f_min: float = trait("Where the lowest band begins, in Hz.", default=0.0)
    f_max: float | None = trait("Where the highest band ends, in Hz; None for half the rate.", default=None)
    preemphasis: float = trait("The a in x[n] − a·x[n−1], applied to the whole wave before it is padded.", default=0.0)
    mel_scale: Literal["any", "htk", "slaney"] = trait("The spacing of the bands.", default="any")
    norm: Literal["any", None, "slaney"] = trait(
        "None for filters of height 1, 'slaney' for filters of equal area.", default="any"
    )
    power: Literal["any", 2, 1] = trait("2 for power, 1 for magnitude.", default="any")
    window: Literal["any", "hann", "hann_symmetric", "hamming", "hamming_symmetric"] = trait(
        "Periodic, unless it says symmetric.", default="any"
    )
    pad_mode: Literal["any", "reflect", "constant", "edge"] = trait("What the padding holds.", default="any")
    log: Literal["any", "ln", "log10", "db", "none"] = trait(
        "The compression, if values should be checked against it: (log(mel) − mean) / std, apart from a floor.",
        default="any",
    )
    mean: float = trait("With `log`: what is subtracted from the logarithm.", default=0.0)
    std: float = trait("With `log`: what the result is divided by.", default=1.0)
    floor: float | None = trait(
        "With `log`: the energy that is added, or clamped to, before the logarithm.", default=None, minimum=0
    )
    loss: bool = trait("True if a loss is computed from it, so that gradients must reach the wave.", default=False)
    filters: Any = trait(
        "Its own filter matrix (n_mels, n_fft // 2 + 1), or a function from the adapter's arguments to it, if its "
        "filters aren't the usual triangles.",
        default=None,
    )
    filterbank_rate: int | None = trait(
        "The rate of filters that are kept wrong on purpose, for a checkpoint.", default=None
    )
    standard: bool = trait(
        "False if no traits describe it, as with Kaldi's fbank. Exact values then go unchecked.", default=True
    )


LogMelTrial = Trial[LogMelTraits]
