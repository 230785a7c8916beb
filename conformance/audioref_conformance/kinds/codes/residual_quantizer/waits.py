"""What a training step costs on a GPU beyond its arithmetic, and a stack that costs too much."""

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.quantizer.driver import noise
from audioref_conformance.kinds.codes.quantizer.faults.waits import NeverWaits
from audioref_conformance.kinds.codes.quantizer.training_step import WAITS_PER_CODEBOOK, training_step
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND, ResidualQuantizer
from audioref_conformance.kinds.codes.residual_quantizer.driver import ITEMS, MOST_STAGES, Stack
from audioref_conformance.kinds.codes.residual_quantizer.traits import TRAINS, ResidualQuantizerTrial
from audioref_conformance.kinds.host_waits import expect_few_waits, on_a_gpu


@KIND.should(applies=TRAINS)
def host_waits(trial: ResidualQuantizerTrial) -> None:
    """On a GPU, a steady training step makes the CPU wait at most twice for each stage, and twice more in all.

    At each `.item()`, boolean index or blocking copy, the GPU's queue runs empty. A stack pays that at every stage.
    """
    with on_a_gpu(trial):
        stack = Stack(trial, MOST_STAGES)
        stack.warm_up()
        step = training_step(stack, noise(0, ITEMS * 50, 8))
        expect_few_waits(step, WAITS_PER_CODEBOOK * (MOST_STAGES + 1), f"a training step of {MOST_STAGES} stages")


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
def logs_every_stage(dim: int, size: int, stages: int, dropout: bool) -> ResidualQuantizer:
    """Reads each stage's loss, residual and usage back from the GPU, for a log."""
    module = _LogsEveryStage(dim, size, stages)
    return {"module": module, "codebooks": lambda: [stage.codes for stage in module.stages]}
