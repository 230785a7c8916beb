"""The traits that ``sampler`` and ``batch_sampler`` share."""

from typing import Literal

from audioref_conformance.kinds.data.dealing.driver import REPEATS_MEANING
from audioref_conformance.kinds.toolkit import Traits, trait


class SamplingTraits(Traits):
    shuffles: Literal["optional", "always", "never"] = trait(
        "Whether it follows the `shuffle` argument, or shuffles `always` or `never`.",
        default="optional",
        bears_on=("ordered", "reshuffles", "seed_matters"),
    )
    seeded: bool = trait("False if it takes no seed.", default=True)
    sharded: bool = trait("False if it serves one process only; `world_size` is then always 1.", default=True)
    repeats: bool = trait(REPEATS_MEANING, default=False)


SHUFFLING = {"shuffles": ("optional", "always")}
SHARDED = {"sharded": (True,)}
EACH_ONCE = {"repeats": (False,)}
