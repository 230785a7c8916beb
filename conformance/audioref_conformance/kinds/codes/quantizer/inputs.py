"""The inputs that a quantiser's requirements share: sizes, seeds, and training data in two clouds."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.codes.oracle import distances
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial

# Sizes pass 25, where torch.cdist changes algorithm. Vectors leave room for a projection to halve them.
ONE_CALL: dict[str, Any] = {
    "given": {
        "dim": st.integers(4, 16),
        "size": st.integers(2, 40),
        "count": st.integers(1, 60),
        "seed": st.integers(0, 999),
    },
    "pinned": [{"dim": 8, "size": 32, "count": 600, "seed": 0}],
    "cost": 3,
}


def _runs(trial: QuantizerTrial) -> list[dict[str, int]]:
    count = {"quick": 1, "default": 2, "thorough": 8}[trial.profile]
    return [{"seed": trial.seed % 2**31 * count + number} for number in range(count)]


# A training run has nothing to shrink, and a failing one may take the subject's whole patience.
TRAINING_RUN: dict[str, Any] = {"pinned": _runs}

FIRST, SECOND = 0, 1
# Far enough that "near the data" is unambiguous; near enough that float32's expanded distances still resolve a cloud.
_CENTRE_NORM, _HALF_WIDTH = 10.0, 0.2
_CANDIDATES = 12
# Rules that replace a code below some count commonly want 1 or 2 vectors a step.
VECTORS_PER_CODE = 32


class TwoClouds:
    """Two small clouds, far from each other and from any usual initial code, and how far codes lie from them."""

    def __init__(self, quantizer: Driver, seed: int) -> None:
        self.quantizer = quantizer
        self._generator = torch.Generator().manual_seed(seed)
        centres = _CENTRE_NORM * F.normalize(torch.randn(_CANDIDATES, quantizer.dim, generator=self._generator), dim=1)
        cloud = self._cloud(256)
        seen = torch.stack([quantizer.geometry(quantizer.latents(centre + cloud)) for centre in centres])
        middles = seen.mean(1)
        radii = (seen - middles[:, None]).norm(dim=2).amax(1)
        # A projection may bring two centres together, or one to the origin: take the pair that it keeps furthest off.
        clearance = torch.minimum(distances(middles, middles), middles.norm(dim=1)[:, None]) / radii[:, None]
        pair = list(divmod(int(torch.minimum(clearance, clearance.T).argmax()), _CANDIDATES))
        self._centres, self._middles, self.radii = centres[pair], middles[pair], radii[pair]

    def batch(self, place: int, count: int | None = None) -> Tensor:
        return self._centres[place] + self._cloud(count or VECTORS_PER_CODE * self.quantizer.size)

    def remoteness(self, codebook: Tensor, place: int) -> Tensor:
        """(K,): each code's distance from a cloud's middle, in radii of that cloud."""
        away = (self.quantizer.geometry(codebook) - self._middles[place]).norm(dim=1) / self.radii[place]
        return away.nan_to_num(torch.inf)

    def near(self, codebook: Tensor, place: int) -> Tensor:
        return self.remoteness(codebook, place) <= 2

    def settle(self, dtype: torch.dtype = torch.float32) -> None:
        """Give the codes a history in the first cloud."""
        for _ in range(3):
            self.quantizer.train(self.batch(FIRST).to(dtype))

    def migrate(self, most: int | None = None, dtype: torch.dtype = torch.float32) -> Iterator[tuple[int, Call]]:
        """Settle, then train on the second cloud. One code follows the data there, and the rest fall out of use."""
        self.settle(dtype)
        for step in self.quantizer.steps(most):
            yield step, self.quantizer.train(self.batch(SECOND).to(dtype))

    def steps_to_revive(self, most: int | None = None, dtype: torch.dtype = torch.float32) -> int | None:
        """How long it takes until most codes have reached the second cloud, if they do."""
        return next((step for step, call in self.migrate(most, dtype) if self.mostly_near(call.after)), None)

    def mostly_near(self, codebook: Tensor) -> bool:
        return 2 * int(self.near(codebook, SECOND).sum()) > len(codebook)

    def _cloud(self, count: int) -> Tensor:
        return _HALF_WIDTH * (2 * torch.rand(count, self.quantizer.dim, generator=self._generator) - 1)


def with_all_features(trial: QuantizerTrial, seed: int, size: int = 8) -> TwoClouds:
    """A new quantiser with all that it offers turned on."""
    return TwoClouds(Driver(trial, size=size, data_init=True, revival=True), seed)
