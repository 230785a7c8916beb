"""What meters of either kind may declare."""

from typing import Any

from audioref_conformance.kinds.toolkit import Traits, Trial, trait

PLAIN_MEAN: dict[str, Any] = {"decay": (None,)}


class MeterTraits(Traits):
    bounded: bool = trait(
        "Whether it keeps the last `size` values; if False, it averages all, as an `AverageMeter` does.",
        default=True,
        bears_on=("last_n", "reset", "mean", "names_independent", "histogram", "weights", "across_ranks"),
    )
    decay: float | None = trait(
        "For an exponential average, the share that the old average keeps at each step. It may start from its first "
        "value, from zero with or without a correction, or as a plain mean.",
        default=None,
    )


MeterTrial = Trial[MeterTraits]
