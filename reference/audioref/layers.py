"""Layers that change a tensor's shape and leave its values alone."""

import math

import torch

from audioref._arguments import check_int

__all__ = ["Crop2D", "Flatten", "Reshape"]


class Flatten(torch.nn.Module):
    """(B, ...) → (B, features), in row-major order whatever the memory layout."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = _item_size(x)
        return x.reshape(x.shape[0], values)


class Reshape(torch.nn.Module):
    """(B, ...) → (B, *shape), in row-major order whatever the memory layout. One size may be −1."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = tuple(check_int(f"shape[{axis}]", size, -1) for axis, size in enumerate(shape))
        if self.shape.count(-1) > 1 or (-1 in self.shape and 0 in self.shape):
            raise ValueError(f"shape must leave at most one size to infer, and none beside a 0, got {self.shape}")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = _item_size(x)
        # torch infers −1 from the whole tensor, which fails on an empty batch.
        known = math.prod(size for size in self.shape if size != -1)
        shape = [values // known if size == -1 else size for size in self.shape]
        if math.prod(shape) != values:
            raise ValueError(f"items of shape {tuple(x.shape[1:])} can't take the shape {self.shape}")
        return x.reshape([x.shape[0], *shape])

    def extra_repr(self) -> str:
        return ", ".join(map(str, self.shape))


class Crop2D(torch.nn.Module):
    """(..., H, W) → (..., height, width): a view of the top left corner."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height = check_int("height", height, 1)
        self.width = check_int("width", width, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.ndim < 2 or x.shape[-2] < self.height or x.shape[-1] < self.width:
            raise ValueError(f"can't crop height={self.height}, width={self.width} from shape {tuple(x.shape)}")
        return x[..., : self.height, : self.width]

    def extra_repr(self) -> str:
        return f"height={self.height}, width={self.width}"


def _item_size(x: torch.Tensor) -> int:
    if x.ndim == 0:
        raise ValueError("x must have a batch axis, got a scalar")
    return math.prod(x.shape[1:])
