"""Sound quantisers that are unlike the reference, and unlike one another."""

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

import audioref_conformance as ac
from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain, subject

# What the faults are made from.
textbook_ema = subject()(Plain)
textbook_gradient = subject()(Learned)


class Factorised(nn.Module):
    """Searches by cosine in a few projected dimensions; the loss, one per item, is on the raw vectors."""

    def __init__(self, dim, size):
        super().__init__()
        self.down, self.up, self.table = nn.Conv1d(dim, 3, 1), nn.Conv1d(3, dim, 1), nn.Embedding(size, 3)

    def forward(self, x):
        z = self.down(x)
        indices = torch.einsum("bdt,kd->btk", F.normalize(z), F.normalize(self.table.weight)).argmax(2)
        e = self.table(indices).mT
        losses = 0.25 * (z - e.detach()).square().mean((1, 2)) + (e - z.detach()).square().mean((1, 2))
        return self.up(z + (e - z).detach()), indices, losses.mean()


@ac.quantizer(layout="BDT", update="gradient", metric="cosine", commitment=0.25)
def factorised(dim, size, data_init, revival):
    module = Factorised(dim, size)
    return {
        "module": module,
        "codebook": lambda: module.table.weight,
        "project_in": module.down,
        "project_out": module.up,
    }


class OnTheSphere(nn.Module):
    """Normalises vectors and tiny initial codes, and carries the gradient by an explicit rotation matrix."""

    def __init__(self, dim, size):
        super().__init__()
        self.raw = nn.Parameter(torch.empty(size, dim).uniform_(-1 / size, 1 / size))

    def forward(self, x):
        z, codes = F.normalize(x, dim=-1), F.normalize(self.raw, dim=-1)
        indices = (z @ codes.T).argmax(-1, keepdim=True)
        e = codes[indices[..., 0]]
        with torch.no_grad():
            middle = F.normalize(z + e, dim=-1)
            turn = torch.eye(x.shape[-1], device=x.device) - 2 * middle[..., None] * middle[..., None, :]
            turn += 2 * e[..., None] * z[..., None, :]
        loss = 2 * (z - e.detach()).square().sum(-1).mean() + 0.5 * (z.detach() - e).square().sum(-1).mean()
        return (turn @ z[..., None])[..., 0], indices, loss


@ac.quantizer(
    layout="TBD",
    update="gradient",
    metric="cosine",
    gradient="rotation",
    commitment=2,
    codebook_weight=0.5,
    reduction="vector",
)
def on_the_sphere(dim, size, data_init, revival):
    module = OnTheSphere(dim, size)
    return {
        "module": module,
        "codebook": lambda: F.normalize(module.raw, dim=-1),
        "project_in": lambda x: F.normalize(x, dim=-1),
    }


class ImageAverages(nn.Module):
    """Laplace-smoothed averages kept as parameters, with codes in columns; looks codes up after updating them."""

    def __init__(self, dim, size):
        super().__init__()
        self.columns = nn.Parameter(torch.randn(dim, size))
        self.sums = nn.Parameter(self.columns.detach().clone())
        self.register_buffer("counts", torch.ones(size))

    def forward(self, x):
        rows = x.permute(0, 2, 3, 1).reshape(-1, x.shape[1])
        indices = torch.cdist(rows, self.columns.T).argmin(1)
        if self.training:
            chosen = F.one_hot(indices, len(self.counts)).to(rows.dtype)
            self.counts = 0.99 * self.counts + 0.01 * chosen.sum(0)
            self.sums.data = 0.99 * self.sums.data + 0.01 * rows.detach().T @ chosen
            total = self.counts.sum()
            self.columns.data = self.sums.data / ((self.counts + 1e-5) / (total + len(self.counts) * 1e-5) * total)
        e = self.columns.detach().T[indices].view(len(x), *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2)
        return x + (e - x).detach(), indices[:, None], (x - e).square().sum()


@ac.quantizer(layout="BDHW", update="ema", decay=0.99, commitment=1, reduction="sum", distributed=False)
def image_averages(dim, size, data_init, revival):
    module = ImageAverages(dim, size)
    return {"module": module, "codebook": lambda: module.columns.T}


class AlwaysRestarts(nn.Module):
    """Can't turn its start or its revival off. Averages batch means, draws with NumPy's global RNG, and prints."""

    def __init__(self, dim, size):
        super().__init__()
        self.register_buffer("codes", torch.zeros(size, dim))
        self.register_buffer("use", torch.zeros(size))

    def forward(self, x):
        if self.training:
            dead = self.use < 0.1
            if dead.any():
                print("restarting", int(dead.sum()))
                drawn = x.detach()[np.resize(np.random.permutation(len(x)), len(dead))].to(self.codes)
                if dist.is_initialized():
                    dist.broadcast(drawn, 0)
                self.codes[dead], self.use[dead] = drawn[dead], 1
        indices = (x[:, None] - self.codes).norm(dim=2).argmin(1).int()
        e = self.codes[indices]
        if self.training:
            totals = x.new_zeros(len(self.use), x.shape[1] + 1).index_add(
                0, indices, F.pad(x.detach(), (0, 1), value=1)
            )
            if dist.is_initialized():
                dist.all_reduce(totals)
            used = totals[:, -1] > 0
            self.codes[used] = self.codes[used].lerp((totals[used, :-1] / totals[used, -1:]).to(self.codes), 0.1)
            self.use.lerp_(used.to(self.use), 0.3)
        return x + (e - x).detach(), indices, 0.02 * F.mse_loss(x, e)


@ac.quantizer(layout="ND", update="ema", decay=0.9, commitment=0.02, data_init="always", revival="always")
def always_restarts(dim, size, data_init, revival):
    module = AlwaysRestarts(dim, size)
    return {"module": module, "codebook": lambda: module.codes}


class DerivedCodes(nn.Module):
    """Keeps counts and sums, averaged over ranks, and derives its codes into a cache. Refuses odd sizes."""

    def __init__(self, dim, size, data_init):
        super().__init__()
        if size % 2:
            raise ValueError("the size must be even")
        self.register_buffer("counts", torch.ones(size))
        self.register_buffer("sums", torch.randn(size, dim))
        self.register_buffer("started", torch.tensor(not data_init))
        self.cache = None

    def codes(self):
        if self.cache is None:
            self.cache = self.sums / self.counts[:, None]
        return self.cache

    def forget(self):
        self.cache = None

    def train(self, mode=True):
        self.forget()
        return super().train(mode)

    def forward(self, x):
        if self.training and not self.started:
            self.sums.copy_(x.detach()[torch.randperm(len(x))[torch.arange(len(self.sums)) % len(x)]])
            if dist.is_initialized():
                dist.broadcast(self.sums, 0)
            self.started.fill_(True)
        indices = (x[:, None] - self.codes()).norm(dim=2).argmin(1)
        e = self.codes()[indices]
        if self.training:
            chosen = F.one_hot(indices, len(self.counts)).to(self.sums)
            self.counts.lerp_(chosen.sum(0), 0.1)
            self.sums.lerp_((chosen.T @ x.detach()).to(self.sums), 0.1)
            if dist.is_initialized():
                for statistic in (self.counts, self.sums):
                    dist.all_reduce(statistic.div_(dist.get_world_size()))
            self.forget()
        return x + (e - x).detach(), indices, F.mse_loss(x, e)


@ac.quantizer(layout="ND", update="ema", decay=0.9, commitment=1, data_init="optional")
def derived_codes(dim, size, data_init, revival):
    module = DerivedCodes(dim, size, data_init)
    return {"module": module, "codebook": module.codes, "after_load": module.forget}


class LeavesWorkToTheLoop(Plain):
    """Never talks to other ranks, and saves no statistics."""

    def __init__(self, dim, size):
        super().__init__(dim, size)
        self.register_buffer("counts", self.counts, persistent=False)
        self.register_buffer("sums", self.sums, persistent=False)

    def share(self, counts, sums):
        return counts, sums

    def average_buffers(self):
        if dist.is_initialized():
            for buffer in (self.codes, self.counts, self.sums):
                dist.all_reduce(buffer.div_(dist.get_world_size()))

    def rebuild_statistics(self):
        self.counts.fill_(1)
        self.sums.copy_(self.codes)


@ac.quantizer(layout="BTD", update="ema", decay=0.8, commitment=0.25, mask=True)
def leaves_work_to_the_loop(dim, size, data_init, revival):
    module = LeavesWorkToTheLoop(dim, size)
    return {
        "module": module,
        "codebook": lambda: module.codes,
        "after_step": module.average_buffers,
        "after_load": module.rebuild_statistics,
    }


class FixedCodes(Plain):
    def learning(self):
        return False


@ac.quantizer(layout="BTD", update="frozen", commitment=0.25, mask=True, distributed=False)
def fixed_codes(dim, size, data_init, revival):
    module = FixedCodes(dim, size)
    return {"module": module, "codebook": lambda: module.codes}
