"""Training on several real processes, under DistributedDataParallel."""

import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.codes.oracle import rounding
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import MOST_STAGES, Stack, joined
from audioref_conformance.kinds.codes.residual_quantizer.traits import TRAINS, ResidualQuantizerTrial

_DISTRIBUTED = {**TRAINS, "distributed": [True]}


def _train(trial: ResidualQuantizerTrial, lengths: list[int], steps: int, dropout: bool) -> Tensor:
    trial.seed_global_rngs(0)
    stack = Stack(trial, MOST_STAGES, dropout=dropout)
    stack.distribute()
    trial.seed_global_rngs(trial.seed * 1000 + trial.rank + 1)
    history = []
    for step in range(steps):
        stack.call_on_noise(100 * trial.rank + step, lengths[trial.rank]).objective().backward()
        stack.nudge(list(stack.module.parameters()))
        history.append(joined(stack.codebooks()))
    return torch.stack(history)


def _expect_agreement(trial: ResidualQuantizerTrial, lengths: list[int], steps: int, dropout: bool) -> None:
    Stack(trial, MOST_STAGES, dropout=dropout)  # A rank can't say that it refuses these sizes.
    laws.ranks_agree(trial.on_ranks(_train, len(lengths), lengths, steps, dropout), "codebook", rounding)


@KIND.must(pinned=[{"world_size": 3}, {"world_size": 2}], applies=_DISTRIBUTED)
def ranks_agree(trial: ResidualQuantizerTrial, world_size: int) -> None:
    """With dropout, and different data and random state on each rank, no rank hangs and codebooks stay equal.

    Ranks that draw different depths pair one stage's statistics with another's, or wait for each other forever.
    """
    # Two ranks that drew for themselves would agree in 16 steps with probability 2e-10.
    _expect_agreement(trial, [30] * world_size, 16, dropout=True)


@KIND.must(pinned=[{"lengths": [30, 40]}], applies=_DISTRIBUTED)
def uneven_ranks(trial: ResidualQuantizerTrial, lengths: list[int]) -> None:
    """When ranks have different numbers of vectors, none hangs or aborts, and their codebooks stay equal.

    Clips of different lengths give such batches at every step.
    """
    _expect_agreement(trial, lengths, MOST_STAGES, dropout=False)
