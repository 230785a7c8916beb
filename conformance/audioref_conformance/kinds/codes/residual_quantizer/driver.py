"""Builds and calls a residual quantiser, and retraces a call stage by stage in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import (
    PLAIN_DIM,
    PLAIN_SIZE,
    USE_TOKENIZER,
    BaseCall,
    BaseDriver,
    build,
    noise,
)
from audioref_conformance.kinds.codes.oracle import RELATIVE, agree, conditioning, passed_through
from audioref_conformance.kinds.codes.projections import chooses
from audioref_conformance.kinds.codes.residual_quantizer.traits import ResidualQuantizerTraits, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError

# Batches have more items, rows and columns than there are stages, which tells the indices' axes apart.
ITEMS, MOST_STAGES = 6, 4
# A depth that is drawn once in 14 calls is missed in this many with probability 4e-7.
MOST_DRAWS = 200
_MOST_REVIVALS = 20


@dataclass
class Call(BaseCall):
    """With indices (Q, N), −1 for absent stages, the same as ``returned``, and the codebooks on either side."""

    returned: Tensor
    before: list[Tensor]
    after: list[Tensor]


@dataclass
class Trace:
    """A call in float64. Per stage: what it searched, its codebook, its codes, and what it added to the sum.

    ``start`` is what the first stage was given, and ``finish`` makes the output from the sum.
    """

    start: Tensor
    finish: Callable[[Tensor], Tensor]
    latents: list[Tensor]
    codebooks: list[Tensor]
    codes: list[Tensor]
    parts: list[Tensor]
    depths: Tensor
    tolerance: float

    def used(self, stage: int) -> Tensor:
        """(N, 1): whether each vector's output includes ``stage``."""
        return (self.depths > stage)[:, None]

    def sum(self) -> Tensor:
        return torch.stack([part * self.used(stage) for stage, part in enumerate(self.parts)]).sum(0)

    def total(self) -> Tensor:
        return self.finish(self.sum())


class Stack(BaseDriver[ResidualQuantizerTraits]):
    """A new residual quantiser. ``dropout`` is a wish: its traits decide what it is built with."""

    def __init__(self, trial: ResidualQuantizerTrial, stages: int, size: int = 8, dropout: bool = False) -> None:
        self.stages, self.size = stages, size
        self.dropout = trial.traits.dropout == "always" or (trial.traits.dropout == "optional" and dropout)
        returned = build(trial, (8, size, stages), (PLAIN_DIM, PLAIN_SIZE, 3), self.dropout)
        hooks = ("decode", "project_in", "project_out", "before_stages", "after_stages")
        super().__init__(trial, returned, "codebooks", hooks)
        self.module.train(not trial.traits.inference_only)

    def positions(self, count: int, items: int | None = None) -> tuple[int, ...]:
        length = count // ITEMS
        return {2: (count,), 3: (ITEMS, length), 4: (ITEMS, 5, length // 5)}[len(self.traits.layout)]

    def own_codebooks(self) -> list[Tensor]:
        return self.trial.enter(lambda: list(self.hooks["codebooks"]()))

    @torch.no_grad()
    def codebooks(self) -> list[Tensor]:
        with self.leaving_no_trace():
            codebooks = [self.checked_codebook(codebook) for codebook in self.own_codebooks()]
        if [len(codebook) for codebook in codebooks] != [self.size] * self.stages:
            raise AdapterError(
                f"codebooks() gives shapes {[tuple(each.shape) for each in codebooks]}, but stages={self.stages}, "
                f"size={self.size} asks for {self.stages} with {self.size} rows each. If there are groups, or the "
                f"sizes can't be chosen, {USE_TOKENIZER}"
            )
        return codebooks

    def call_on_noise(self, seed: int, length: int = 30) -> Call:
        """One call on noise: ``ITEMS`` items of ``length`` vectors, a multiple of 5 from 25 up."""
        return self.call(noise(seed, ITEMS * length, 8))

    def call(self, x: Tensor, mask: Tensor | None = None) -> Call:
        """One call on ``x`` (N, 8), whose length is as in ``call_on_noise``."""
        x, before = x.detach().requires_grad_(), self.codebooks()
        masks = [] if mask is None else [self.mask_laid_out(mask)]
        values, returned, loss = self.run(self.laid_out(x), *masks)
        short = [
            axis
            for axis, size in enumerate(returned.shape)
            if size * len(x) == returned.numel() and size <= MOST_STAGES
        ]
        if not (short and returned.shape[short[0]] <= self.stages):
            raise AdapterError(
                f"{len(x)} vectors and {self.stages} stages give indices of shape {tuple(returned.shape)}. If they are "
                f"for groups, heads or another frame rate, {USE_TOKENIZER}"
            )
        given = returned.movedim(short[0], 0).flatten(1)
        real = given if mask is None else given[:, mask]
        if not -1 <= real.min() <= real.max() < self.size:
            raise AdapterError(f"indices run from {real.min()} to {real.max()}, in codebooks of {self.size}")
        indices = torch.cat([given, given.new_full((self.stages - len(given), len(x)), -1)])
        return Call(x, values, loss, indices, returned, before, self.codebooks())

    def train(self, x: Tensor, mask: Tensor | None = None) -> Call:
        call = self.call(x, mask)
        if (objective := call.objective()).requires_grad:
            objective.backward()
        self.nudge(list(self.module.parameters()))
        call.after = self.codebooks()
        return call

    def warm_up(self, seed: int = 0) -> Call:
        """Training calls until every stage has got any start from data over with. Some start one stage in each."""
        whole_calls = 0
        for attempt in range(MOST_DRAWS):
            call = self.call_on_noise(-1 - seed - attempt)
            self.after_step()
            if not self.dropout or (call.indices >= 0).any(1).all():
                whole_calls += 1
                if whole_calls == self.stages or all(len(codes.unique(dim=0)) == len(codes) for codes in call.after):
                    break
        return call

    def traceable_call(self, seed: int) -> Call | None:
        """A call whose codebooks can be seen from outside, or None if it never makes one.

        A shared codebook may move between one stage and the next. A dead code may be replaced, chosen and averaged
        within a call, but not in every call, whereas a wrong search is wrong every time.
        """
        for attempt in range(_MOST_REVIVALS):
            call = self.call_on_noise(seed + 1000 * attempt)
            moved = not torch.equal(joined(call.before), joined(call.after))
            with torch.no_grad():
                trace = self.trace(call)
                if not moved or agree(call.values, trace.total(), trace.tolerance):
                    break
                if all(torch.equal(codebook, call.after[0]) for codebook in call.after):
                    return None
                searches = zip(trace.latents, trace.codebooks, call.indices, strict=True)
                if all(chooses(rows[i >= 0], codes, i[i >= 0], share=1) for rows, codes, i in searches if i.max() >= 0):
                    break
        return call

    def trace(self, call: Call, chained: bool = False) -> Trace:
        """Retrace ``call`` with the codebooks from before it or after, whichever its output shows.

        With ``chained``, a stage's output keeps its gradient when it is subtracted from the residual.
        """
        traces = [self._trace(call, codebooks, chained) for codebooks in (call.before, call.after)]
        return min(traces, key=lambda trace: float((trace.total() - call.values).detach().nan_to_num(1e30).norm()))

    def _trace(self, call: Call, codebooks: list[Tensor], chained: bool) -> Trace:
        start, finish = self.through("before_stages", call.x), partial(self.through, "after_stages")
        residual, latents, codes, parts, condition = start, [], [], [], 1.0
        for stage, (codebook, indices) in enumerate(zip(codebooks, call.indices, strict=True)):
            latents.append(self.through("project_in", residual, stage))
            codes.append(codebook[indices.clamp(min=0)])
            condition = max(condition, conditioning(latents[-1], codes[-1], self.traits.gradient))
            part = self.through("project_out", passed_through(latents[-1], codes[-1], self.traits.gradient), stage)
            parts.append(part * (indices >= 0)[:, None])
            residual = residual - (parts[-1] if chained else parts[-1].detach())

        depths = (call.indices >= 0).sum(0)
        if self.dropout and self.module.training:
            # Some code returns indices for stages that it leaves out, so the output decides; the deepest on a tie.
            outputs = torch.stack([finish(so_far) for so_far in torch.stack(parts).cumsum(0)])
            errors = (outputs - call.values).norm(dim=2).detach()
            depths = torch.minimum(depths, self.stages - errors.flip(0).argmin(0))
        return Trace(start, finish, latents, codebooks, codes, parts, depths, RELATIVE * condition)


def warmed(
    trial: ResidualQuantizerTrial, stages: int = 3, size: int = 8, seed: int = 0, dropout: bool = False
) -> Stack:
    stack = Stack(trial, stages, size, dropout)
    stack.warm_up(seed)
    return stack


def joined(codebooks: list[Tensor]) -> Tensor:
    """All stages' codes as one vector, since their sizes may differ."""
    return torch.cat([codebook.flatten() for codebook in codebooks])
