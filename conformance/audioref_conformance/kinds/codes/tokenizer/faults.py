"""Broken tokenisers. Each changes one thing in a sound one."""

from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.tokenizer.contract import KIND

_LEVELS = 9
_TRAITS: dict[str, Any] = {"layout": "BTD", "width": 3, "size": _LEVELS**3}


class Sound(nn.Module):
    """Rotates three channels, and rounds each to nine levels."""

    rotation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rotation", nn.init.orthogonal_(torch.empty(3, 3)))

    def rotated(self, x: Tensor) -> Tensor:
        return x @ self.rotation

    def squashed(self, x: Tensor) -> Tensor:
        return 4 * self.rotated(x).float().tanh() + 4

    def places(self) -> Tensor:
        return _LEVELS ** torch.arange(3, device=self.rotation.device)

    def encode(self, x: Tensor) -> Tensor:
        return (self.squashed(x).round().long() * self.places()).sum(-1)

    def decode(self, tokens: Tensor) -> Tensor:
        return (tokens[..., None] // self.places() % _LEVELS).float()

    def forward(self, x: Tensor) -> Tensor:
        squashed = self.squashed(x)
        return squashed + (squashed.round() - squashed).detach()


def _fault(*catches: str) -> Any:
    def register(broken: type[Sound]) -> type[Sound]:
        def adapter() -> dict[str, Any]:
            module = broken()
            return {"module": module, "encode": module.encode, "decode": module.decode, "forward": module}

        adapter.__name__, adapter.__doc__ = broken.__name__, broken.__doc__
        KIND.fault(*catches, **_TRAITS)(adapter)
        return broken

    return register


@_fault("round_trip")
class DecodesDigitsBackwards(Sound):
    """Packs the first channel lowest, and unpacks it highest."""

    def decode(self, tokens: Tensor) -> Tensor:
        return super().decode(tokens).flip(-1)


@_fault("in_range", "round_trip")
class OneLevelTooMany(Sound):
    """Stretches its range so far that loud input rounds to a level beyond the last."""

    def squashed(self, x: Tensor) -> Tensor:
        return 4.51 * (self.rotated(x).float() / 3).tanh() + 4


@_fault("batch_independent")
class ScalesByTheBatch(Sound):
    """Divides by the deviation of the whole batch."""

    def rotated(self, x: Tensor) -> Tensor:
        return super().rotated(x / (x.std() + 1e-5))


@_fault("eval_is_pure")
class AlwaysTracksTheMean(Sound):
    """Updates a running mean in evaluation mode too."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(3), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        self.mean.lerp_(x.detach().mean((0, 1)), 0.1)
        return super().forward(x)


@_fault("eval_repeats")
class AlwaysSamples(Sound):
    """Adds its training noise in evaluation mode too."""

    def rotated(self, x: Tensor) -> Tensor:
        return super().rotated(x + 0.1 * torch.randn_like(x))


@_fault("reloads")
class RotationNotSaved(Sound):
    """Leaves a random projection out of its checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rotation", self.rotation, persistent=False)


@_fault("reloads")
class KeepsItsCache(Sound):
    """Derives a matrix on first use, and keeps it when a checkpoint is loaded."""

    cache: Tensor | None = None

    def rotated(self, x: Tensor) -> Tensor:
        if self.cache is None:
            self.cache = self.rotation / self.rotation.norm(dim=0)
        return x @ self.cache


@_fault("passes_gradient")
class RoundsPlainly(Sound):
    """Rounds with no straight-through estimator, so that the gradient is 0."""

    def forward(self, x: Tensor) -> Tensor:
        return self.squashed(x).round()


@_fault("low_precision")
class SumsInTheInputsType(Sound):
    """Sums its digits in the dtype of its input."""

    def encode(self, x: Tensor) -> Tensor:
        return (self.squashed(x).round() * self.places()).sum(-1).to(x.dtype).long()
