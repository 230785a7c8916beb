"""A sound textbook quantiser in small steps, so that each fault can replace exactly one."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import Hooks
from audioref_conformance.kinds.codes.quantizer.contract import KIND


class Plain(nn.Module):
    """(B, T, D) → values, indices (B, T) and a loss. Stores the moving counts and sums, as most code does."""

    update = "ema"
    decay = 0.8
    max_age = 3
    codes: Tensor
    counts: Tensor
    sums: Tensor
    age: Tensor
    started: Tensor

    def __init__(self, dim: int, size: int, data_init: bool = False, revival: bool = False) -> None:
        super().__init__()
        self.revival = revival
        codes = torch.randn(size, dim)
        if self.update == "gradient":
            self.codes = nn.Parameter(codes)
        else:
            self.register_buffer("codes", codes)
        self.register_buffer("counts", torch.ones(size))
        self.register_buffer("sums", codes.clone())
        self.register_buffer("age", torch.zeros(size, dtype=torch.int64))
        self.register_buffer("started", torch.tensor(not data_init))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.flatten(x)
        real = rows.isfinite().all(1) & (True if mask is None else mask.flatten())
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            if self.learning():
                self.prepare(self.usable(rows, real))
        indices = self.search(rows.detach())
        codes = self.codes[indices]
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            if self.learning():
                self.learn(self.usable(rows, real))
        values = self.output(rows, codes)
        return self.unflatten(values, x), indices.view(x.shape[:-1]), self.loss(rows[real], codes[real])

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def unflatten(self, values: Tensor, x: Tensor) -> Tensor:
        return values.view(x.shape)

    def learning(self) -> bool:
        return self.training

    def usable(self, rows: Tensor, real: Tensor) -> Tensor:
        return rows[real].to(self.codes.dtype)

    def search(self, rows: Tensor) -> Tensor:
        return (rows[:, None].float() - self.codes.float()).square().sum(2).argmin(1)

    def output(self, rows: Tensor, codes: Tensor) -> Tensor:
        return rows + (codes - rows).detach()

    def loss(self, rows: Tensor, codes: Tensor) -> Tensor:
        return (rows.detach() - codes).square().mean() + 0.25 * (rows - codes.detach()).square().mean()

    def prepare(self, rows: Tensor) -> None:
        if not self.started:
            self.start(rows)
            self.started.fill_(True)
        elif self.revival and (dead := self.dead()).any():
            self.revive(dead, rows)

    def start(self, rows: Tensor) -> None:
        self.place(torch.ones_like(self.age, dtype=torch.bool), self.draw(rows))

    def dead(self) -> Tensor:
        return self.age > self.max_age

    def revive(self, dead: Tensor, rows: Tensor) -> None:
        self.place(dead, self.draw(rows))

    def place(self, which: Tensor, drawn: Tensor) -> None:
        self.codes[which] = self.sums[which] = drawn[which]
        self.counts[which] = 1
        self.age[which] = 0

    def draw(self, rows: Tensor) -> Tensor:
        """One row for each code, from rank 0's batch."""
        drawn = rows[self.choose(len(rows))]
        if dist.is_initialized():
            dist.broadcast(drawn, 0)
        return drawn

    def choose(self, available: int) -> Tensor:
        return torch.randperm(available)[torch.arange(len(self.codes)) % available]

    def learn(self, rows: Tensor) -> None:
        chosen = nn.functional.one_hot(self.search(rows), len(self.codes)).to(rows.dtype)
        counts, sums = self.share(chosen.sum(0), chosen.T @ rows)
        self.grow_older(counts > 0)
        if self.update == "ema":
            self.average(counts, sums)

    def share(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        if dist.is_initialized():
            dist.all_reduce(counts)
            dist.all_reduce(sums)
        return counts, sums

    def grow_older(self, used: Tensor) -> None:
        self.age.add_(1).masked_fill_(used, 0)

    def average(self, counts: Tensor, sums: Tensor) -> None:
        self.counts.lerp_(counts, 1 - self.decay)
        self.sums.lerp_(sums, 1 - self.decay)
        self.codes.copy_(torch.where(counts[:, None] > 0, self.sums / self.counts[:, None], self.codes))


class Learned(Plain):
    update = "gradient"


def subject(*catches: str, **traits: Any) -> Callable[[type[Plain]], Any]:
    """Decorates a subclass of ``Plain`` that the named requirements must catch."""

    def decorate(quantizer: type[Plain]) -> Any:
        def adapter(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
            module = quantizer(dim, size, data_init, revival)
            return {"module": module, "codebook": lambda: module.codes}

        adapter.__name__, adapter.__doc__ = quantizer.__name__, quantizer.__doc__
        usual = {"layout": "BTD", "commitment": 0.25, "decay": 0.8, "mask": True, "patience": 60}
        switches = {"update": quantizer.update, "data_init": "optional", "revival": "optional"}
        return KIND.fault(*catches, **{**usual, **switches, **traits})(adapter)

    return decorate
