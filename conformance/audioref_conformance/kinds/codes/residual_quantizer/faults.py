"""Broken residual quantisers, each one step away from a sound one."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import Hooks
from audioref_conformance.kinds.codes.quantizer.faults import masks, ranks, state
from audioref_conformance.kinds.codes.quantizer.faults.plain import Plain
from audioref_conformance.kinds.codes.quantizer.faults.waits import NeverWaits
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND


class PlainStack(nn.Module):
    """(B, T, D) → values, indices (Q, B, T) and a loss."""

    stage = Plain

    def __init__(self, dim: int, size: int, stages: int, dropout: bool) -> None:
        super().__init__()
        self.dropout = dropout
        self.stages: Any = nn.ModuleList(self.stage(dim, size, data_init=True) for _ in range(stages))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        indices = torch.full((len(self.stages), *x.shape[:-1]), -1, device=x.device)
        residual, parts, losses = x, [], []
        for number, stage in enumerate(self.stages[: self.depth()]):
            values, indices[number], loss = stage(residual, self.mask_for(number, mask))
            residual = self.remainder(x, residual, values)
            parts.append(values)
            losses.append(loss)
        return self.output(x, torch.stack(parts).sum(0)), indices, torch.stack(losses).sum()

    def mask_for(self, number: int, mask: Tensor | None) -> Tensor | None:
        return mask

    def depth(self) -> int:
        return self.shared(self.draw()) if self.dropout and self.training else len(self.stages)

    def draw(self) -> Tensor:
        return torch.randint(1, len(self.stages) + 1, ())

    def shared(self, depth: Tensor) -> int:
        if dist.is_initialized():
            dist.broadcast(depth, 0)
        return int(depth)

    def remainder(self, x: Tensor, residual: Tensor, values: Tensor) -> Tensor:
        return residual - values.detach()

    def output(self, x: Tensor, total: Tensor) -> Tensor:
        return x + (total - x).detach()

    def decode(self, indices: Tensor) -> Tensor:
        return (self.look_up(indices) * (indices >= 0)[..., None]).sum(0)

    def look_up(self, indices: Tensor) -> Tensor:
        return torch.stack([stage.codes[chosen] for stage, chosen in zip(self.stages, indices, strict=True)])


def subject(*catches: str, **traits: Any) -> Callable[[type[PlainStack]], Any]:
    """Decorates a subclass of ``PlainStack`` that the named requirements must catch."""

    def decorate(stack: type[PlainStack]) -> Any:
        def adapter(dim: int, size: int, stages: int, dropout: bool) -> Hooks:
            module = stack(dim, size, stages, dropout)
            return {"module": module, "codebooks": lambda: [s.codes for s in module.stages], "decode": module.decode}

        adapter.__name__, adapter.__doc__ = stack.__name__, stack.__doc__
        return KIND.fault(*catches, layout="BTD", dropout="optional", mask=True, **traits)(adapter)

    return decorate


@subject("sums_stages")
class SubtractsOnlyTheLastStage(PlainStack):
    """Takes each residual from the input, and not from the residual before."""

    def remainder(self, x: Tensor, residual: Tensor, values: Tensor) -> Tensor:
        return x - values.detach()


@subject("decodes")
class DecodesMinusOneAsTheLastCode(PlainStack):
    """Indexes the codebook with the −1 of a stage left out."""

    def decode(self, indices: Tensor) -> Tensor:
        return self.look_up(indices).sum(0)


@subject("straight_through")
class GradientOncePerStage(PlainStack):
    """Sums straight-through outputs whose residuals were detached, without meaning to."""

    def output(self, x: Tensor, total: Tensor) -> Tensor:
        return total


@subject("straight_through")
class DetachesTheSum(PlainStack):
    """Detaches each stage, and never passes the sum straight through."""

    def output(self, x: Tensor, total: Tensor) -> Tensor:
        return total.detach()


@subject("every_stage_commits")
class SubtractsStraightThroughValues(PlainStack):
    """Leaves a residual whose gradient is identity minus identity."""

    def remainder(self, x: Tensor, residual: Tensor, values: Tensor) -> Tensor:
        return residual - values


@subject("dropout_depths")
class NeverDrawsTheLastStage(PlainStack):
    """Forgets that ``randint`` excludes its upper bound."""

    def draw(self) -> Tensor:
        return torch.randint(1, len(self.stages), ())


@subject("dropout_depths")
class DropsOutInEvaluation(PlainStack):
    """Never asks which mode it is in."""

    def depth(self) -> int:
        return self.shared(self.draw()) if self.dropout else len(self.stages)


@subject("ranks_agree")
class EachRankDrawsItsDepth(PlainStack):
    """Draws from this rank's generator, though every stage holds collectives."""

    def shared(self, depth: Tensor) -> int:
        return int(depth)


@subject("mask", "mask_gradient")
class MasksOnlyTheFirstStage(PlainStack):
    """Never hands the mask on to the later stages."""

    def mask_for(self, number: int, mask: Tensor | None) -> Tensor | None:
        return None if number else mask


def _stack_of(fault: Any, *catches: str) -> None:
    """Adds a sound stack of the broken stages that ``fault``, a fault of the kind ``quantizer``, builds."""

    def stage(dim: int, size: int, data_init: bool) -> nn.Module:
        return fault(dim, size, data_init, False)["module"]

    members = {"stage": staticmethod(stage), "__doc__": f"Each stage is wrong: {fault.adapter.__doc__}"}
    subject(*catches)(type(fault.name, (PlainStack,), members))


_stack_of(state.LearnsInEvaluation, "eval_is_pure")
_stack_of(state.StartsInEvaluation, "eval_does_not_start")
_stack_of(state.ForgetsThatItStarted, "resumes")
_stack_of(state.ForgetsItsSums, "resumes")
_stack_of(state.CacheOutlivesALoad, "reloads")
_stack_of(state.CacheOutlivesTheStart, "trains_after_eval")
_stack_of(ranks.GathersEqualBatches, "uneven_ranks")
_stack_of(masks.CountsZeroedPadding, "mask")
_stack_of(masks.StartsFromPadding, "mask_start")


class _LogsEveryStage(nn.Module):
    def __init__(self, dim: int, size: int, stages: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(NeverWaits(dim, size) for _ in range(stages))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        residual, chosen, losses = x, [], []
        for stage in self.stages:
            values, indices, loss = stage(residual)
            residual = residual - values.detach()
            chosen.append(indices)
            losses.append(loss)
            self.logged = loss.item(), residual.norm().item(), len(indices.unique())
        return x - residual.detach(), torch.stack(chosen), torch.stack(losses).sum()


@KIND.fault("host_waits", layout="BTD")
def logs_every_stage(dim: int, size: int, stages: int, dropout: bool) -> Hooks:
    """Reads each stage's loss, residual and usage back from the GPU, for a log."""
    module = _LogsEveryStage(dim, size, stages)
    return {"module": module, "codebooks": lambda: [stage.codes for stage in module.stages]}
