"""Sound residual quantisers that are unlike the reference."""

import torch
import torch.nn.functional as F
from torch import nn

import audioref_conformance as ac
from audioref_conformance.kinds.codes.quantizer.faults.plain import Plain
from audioref_conformance.kinds.codes.residual_quantizer.faults import PlainStack, subject

# What the faults are made from.
textbook = subject()(PlainStack)


class FactorisedStack(nn.Module):
    """Projects at each stage, keeps the residual attached, and draws a depth for each item; returns every index."""

    def __init__(self, dim, size, stages):
        super().__init__()
        self.down = nn.ModuleList(nn.Conv1d(dim, 4, 1) for _ in range(stages))
        self.up = nn.ModuleList(nn.Conv1d(4, dim, 1) for _ in range(stages))
        self.tables = nn.Parameter(torch.randn(stages, size, 4))

    def forward(self, x):
        depths = torch.full((len(x), 1, 1), len(self.up), device=x.device)
        if self.training:
            depths[: len(x) // 2].random_(1, len(self.up) + 1)
        residual, total, loss, indices = x, 0, 0, []
        for stage, table in enumerate(self.tables):
            z = self.down[stage](residual)
            indices.append((F.normalize(z).mT @ F.normalize(table).T).argmax(2))
            e = table[indices[-1]].mT
            part, kept = self.up[stage](z + (e - z).detach()), stage < depths
            loss = loss + (kept * (0.25 * (z - e.detach()).square() + (e - z.detach()).square())).mean()
            residual, total = residual - part, total + kept * part
        return total, torch.stack(indices, 1), loss

    def decode(self, indices):
        return sum(
            up(table[chosen].mT) for up, table, chosen in zip(self.up, self.tables, indices.unbind(1), strict=True)
        )


@ac.residual_quantizer(layout="BDT", metric="cosine", dropout="always")
def factorised(dim, size, stages, dropout):
    module = FactorisedStack(dim, size, stages)
    return {
        "module": module,
        "codebooks": lambda: module.tables,
        "decode": module.decode,
        "project_in": lambda stage, x: module.down[stage](x),
        "project_out": lambda stage, codes: module.up[stage](codes),
    }


class SharedCodebook(nn.Module):
    """One codebook for all stages, one loss on their sum, and indices only for the stages that ran."""

    def __init__(self, dim, size, stages, dropout):
        super().__init__()
        self.codes = nn.Parameter(0.5 * torch.randn(size, dim))
        self.depths = [stages, stages // 2] if dropout else [stages]

    def forward(self, x):
        total, indices = torch.zeros_like(x), []
        for _ in range(self.depths[torch.randint(len(self.depths), ())] if self.training else self.depths[0]):
            indices.append(((x - total)[..., None, :] - self.codes).square().sum(-1).argmin(-1))
            total = total + self.codes[indices[-1]]
        return x + (total - x).detach(), torch.stack(indices, -1), (x - total).square().sum()


@ac.residual_quantizer(layout="BHWD", dropout="optional")
def shared_codebook(dim, size, stages, dropout):
    module = SharedCodebook(dim, size, stages, dropout)
    return {"module": module, "codebooks": lambda: [module.codes] * stages}


class Narrowed(nn.Module):
    """Has one layer before the stages and one after them, and no loss. Takes only powers of two."""

    def __init__(self, dim, size, stages):
        super().__init__()
        assert size.bit_count() == 1
        self.down, self.up = nn.Linear(dim, 5), nn.Linear(5, dim)
        self.register_buffer("tables", 0.5 * torch.randn(stages, size, 5))

    def encode(self, x):
        residual, indices = self.down(x), []
        for table in self.tables:
            indices.append((residual[:, None] - table).norm(dim=2).argmin(1))
            residual = residual - table[indices[-1]]
        return torch.stack(indices)

    def look_up(self, indices):
        return sum(table[chosen] for table, chosen in zip(self.tables, indices, strict=True))

    def decode(self, indices):
        return self.up(self.look_up(indices))

    def forward(self, x):
        z, indices = self.down(x), self.encode(x)
        return self.up(z + (self.look_up(indices) - z).detach()), indices

    def hooks(self):
        layers = {"before_stages": self.down, "after_stages": self.up}
        return {"module": self, "codebooks": lambda: self.tables, "decode": self.decode, **layers}


@ac.residual_quantizer(layout="ND", loss_free=True, distributed=False)
def without_a_loss(dim, size, stages, dropout):
    return Narrowed(dim, size, stages).hooks()


@ac.residual_quantizer(layout="ND", inference_only=True)
def tokens_only(dim, size, stages, dropout):
    module = Narrowed(dim, size, stages)
    return module.hooks() | {"forward": lambda x: (module.decode(module.encode(x)), module.encode(x))}


@subject(distributed=False)
class DecodesOnlyRealIndices(PlainStack):
    """Looks codes up with ``F.embedding``, which raises on the −1 that training gives."""

    def decode(self, indices):
        return sum(F.embedding(chosen, stage.codes) for stage, chosen in zip(self.stages, indices, strict=True))


class RevivesEagerly(Plain):
    """Before its search, replaces the codes that the last call left unused."""

    max_age = 0

    def __init__(self, dim, size, data_init):
        super().__init__(dim, size, revival=True)


@subject(distributed=False)
class AlwaysReviving(PlainStack):
    stage = RevivesEagerly


@subject(distributed=False)
class SharedAverages(PlainStack):
    """Has one moving-average codebook, which each stage moves before the next one searches it."""

    def __init__(self, dim, size, stages, dropout):
        super().__init__(dim, size, stages, dropout)
        self.stages = nn.ModuleList([self.stages[0]] * stages)
