"""Broken modules. Each changes one thing in a sound one."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from audioref_conformance.kinds.models.padded_module.contract import KIND

_FEATURES: dict[str, Any] = {"layout": "BDT", "width": 4}


def _real(x: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(x.shape[-1], device=x.device) < lengths[:, None, None]


class Sound(nn.Module):
    """A causal convolution of stride 2 after a pointwise one."""

    def __init__(self) -> None:
        super().__init__()
        self.mix, self.spread = nn.Conv1d(4, 4, 1), nn.Conv1d(4, 4, 3, stride=2)

    def hidden(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.mix(x) * _real(x, lengths)

    def padded(self, hidden: Tensor) -> Tensor:
        return F.pad(hidden, (1, 1))

    def counted(self, lengths: Tensor, width: int) -> Tensor:
        return (lengths + 1) // 2

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        return self.spread(self.padded(self.hidden(x, lengths))), self.counted(lengths, x.shape[-1])


@KIND.fault("ignores_padding", **_FEATURES)
class ClearsOnlyItsInput(Sound):
    """Clears the padding before a layer with a bias, and not before the convolution."""

    def hidden(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.mix(x * _real(x, lengths))


@KIND.fault("ignores_padding", "no_gradient_to_padding", **_FEATURES)
def sums_the_padding() -> Any:
    """Pools by dividing the sum of all frames by the length, which is right only if the padding is 0."""
    return lambda x, lengths: x.sum(-1) / lengths[:, None]


@KIND.fault("ignores_padding", "lengths_match", **_FEATURES)
class TruncatesShares(Sound):
    """Carries lengths as float32 shares of the width, and gets them back without rounding."""

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        counts = (lengths / x.shape[-1] * x.shape[-1]).long()
        return self.hidden(x, counts).cumsum(-1) / counts.clamp(min=1)[:, None, None], counts


@KIND.fault("ignores_padding")
class SmoothsPaddingIds(nn.Module):
    """Convolves the embeddings of token ids, those of the padding too."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.smooth = nn.Embedding(30, 4), nn.Conv1d(4, 4, 3, padding=1)

    def forward(self, ids: Tensor, lengths: Tensor) -> Any:
        return self.smooth(self.embed(ids).mT)


@KIND.fault("batch_independent", **_FEATURES)
class ScalesByTheBatch(Sound):
    """Divides by the peak of the whole batch."""

    def hidden(self, x: Tensor, lengths: Tensor) -> Tensor:
        return super().hidden(x / (x * _real(x, lengths)).abs().max().clamp(min=1), lengths)


@KIND.fault("batch_independent", **_FEATURES)
class SortsTwice(Sound):
    """Sorts the batch by length, and applies the same permutation again to undo that."""

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        order = lengths.argsort(descending=True, stable=True)
        return super().forward(x[order], lengths[order])[0][order]


@KIND.fault("lengths_match", **_FEATURES)
class RoundsLengthsDown(Sound):
    """Divides lengths by its stride, though its convolution rounds up."""

    def counted(self, lengths: Tensor, width: int) -> Tensor:
        return lengths // 2


@KIND.fault("lengths_match", **_FEATURES)
class SlicesItsMask(Sound):
    """Shortens its mask by slicing off the end, which a padded item doesn't reach."""

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        return self.spread(self.hidden(x, lengths)), _real(x, lengths)[..., :-2:2]


@KIND.fault("finite_gradients", **_FEATURES)
def root_before_mask() -> Any:
    """Takes the root of each frame's energy before it masks, and so multiplies an infinite slope by 0."""
    return lambda x, lengths: x.square().sum(1, keepdim=True).sqrt() * _real(x, lengths)


@KIND.fault("finite_gradients", "input_gradient_on_silence", "survives_short_item", **_FEATURES)
def bare_deviation() -> Any:
    """Pools an unbiased deviation with no floor under the root."""

    def pool(x: Tensor, lengths: Tensor) -> Tensor:
        return torch.stack([item[:, :length].var(-1).sqrt() for item, length in zip(x, lengths, strict=True)])

    return pool


@KIND.fault("causal", look_ahead=0, **_FEATURES)
class PadsOnTheRight(Sound):
    """Pads a causal convolution at the wrong end."""

    def padded(self, hidden: Tensor) -> Tensor:
        return F.pad(hidden, (0, 2))


@KIND.fault("streams", look_ahead=0, **_FEATURES)
class ForgetsItsContext(Sound):
    """Begins each chunk from zeros, and not from the end of the last."""

    def stream(self, chunk: Tensor, state: None) -> tuple[Tensor, None]:
        return self.spread(self.padded(self.mix(chunk))), None


@KIND.fault("eval_repeats", **_FEATURES)
class AlwaysDropsOut(Sound):
    """Calls `F.dropout` without `training=self.training`."""

    def hidden(self, x: Tensor, lengths: Tensor) -> Tensor:
        return F.dropout(super().hidden(x, lengths), 0.1)


@KIND.fault("statistics_ignore_padding", **_FEATURES)
class PlainBatchNorm(Sound):
    """Gives the padded batch to `BatchNorm1d`."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def hidden(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.norm(super().hidden(x, lengths)) * _real(x, lengths)


@KIND.fault("takes_any_length", **_FEATURES)
class MaskOneFrameShort(Sound):
    """Masks its output with every second frame of the input's mask, from the second on."""

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        return super().forward(x, lengths)[0] * _real(x, lengths)[..., 1::2]


class CorpusNormaliser(nn.Module):
    """Averages the mean and the variance of each group of frames that it is shown in training."""

    def __init__(self, by_batch: bool) -> None:
        super().__init__()
        self.by_batch = by_batch
        self.seen: list[Tensor] = []

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        if self.training:
            items = [item[:, :length] for item, length in zip(x.detach(), lengths, strict=True)]
            groups = [torch.cat(items, 1)] if self.by_batch else items
            self.seen += [torch.stack(torch.var_mean(group, 1, keepdim=True)) for group in groups]
        variance, mean = torch.stack(self.seen).mean(0) if self.seen else (1, 0)
        return (x - mean) / variance**0.5


@KIND.fault("pools_statistics", **_FEATURES)
def averages_over_items() -> Any:
    """Averages each item's own statistics."""
    return CorpusNormaliser(by_batch=False)


@KIND.fault("pools_statistics", **_FEATURES)
def averages_over_batches() -> Any:
    """Averages each batch's own statistics."""
    return CorpusNormaliser(by_batch=True)
