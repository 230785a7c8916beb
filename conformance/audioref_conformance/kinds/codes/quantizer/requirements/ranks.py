"""Training on several real processes, under DistributedDataParallel."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import expect_gradient, rounding
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Driver
from audioref_conformance.kinds.codes.quantizer.inputs import FIRST, SECOND, with_all_features
from audioref_conformance.kinds.codes.quantizer.traits import LEARNS, QuantizerTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect_close

# A step costs milliseconds of collectives, so a slower revival would run into the time limit for a hang.
_MOST_STEPS_TO_REVIVE = 200
_DISTRIBUTED = {"distributed": [True]}
_OTHER_CODES = "the ranks choose other codes than one process does from the same state"


def _train_apart_then_together(trial: QuantizerTrial, counts: list[int], steps: int) -> Tensor:
    """Rank 0 stays in the first cloud for ``steps`` longer than the others, so that codes are dead on some only."""
    trial.seed_global_rngs(0)
    clouds = with_all_features(trial, 0)
    quantizer = clouds.quantizer
    parameters = quantizer.codebook_parameters()
    quantizer.distribute()
    trial.seed_global_rngs(trial.seed * 1000 + trial.rank + 1)
    history = []
    for place in [FIRST] + [SECOND if trial.rank else FIRST] * steps + [SECOND] * steps:
        batch = clouds.batch(place, sum(counts)).split(counts)[trial.rank]
        quantizer.call(batch).objective().backward()
        quantizer.nudge(parameters)
        history.append(quantizer.codebook())
    return torch.stack(history)


def _expect_agreement(trial: QuantizerTrial, counts: list[int]) -> None:
    clouds, steps = with_all_features(trial, 0), 3
    if trial.traits.revival != "never":
        needed = clouds.steps_to_revive(min(_MOST_STEPS_TO_REVIVE, trial.traits.patience))
        if needed is None:
            trial.remark(f"no codes were revived within {_MOST_STEPS_TO_REVIVE} steps, so none were across ranks")
        else:
            steps += needed + needed // 4
    laws.ranks_agree(trial.on_ranks(_train_apart_then_together, len(counts), counts, steps), "codebook", rounding)


@KIND.must(pinned=[{"vectors": [128, 128]}, {"vectors": [64, 64, 64]}], applies=_DISTRIBUTED)
def ranks_agree(trial: QuantizerTrial, vectors: list[int]) -> None:
    """With different data and random state on each rank, codebooks are equal after every step, and no rank hangs.

    The ranks train different models. Where DistributedDataParallel hides that by copying rank 0's buffers, the
    codebook learns from one rank's data.
    """
    _expect_agreement(trial, vectors)


@KIND.must(pinned=[{"vectors": [150, 5, 64]}, {"vectors": [40, 200]}], applies=_DISTRIBUTED)
def uneven_ranks(trial: QuantizerTrial, vectors: list[int]) -> None:
    """When ranks have different numbers of vectors, none hangs or aborts, and their codebooks stay equal.

    Clips of different lengths give such batches at every step.
    """
    _expect_agreement(trial, vectors)


def _train_from(trial: QuantizerTrial, state: dict[str, Any], batches: list[list[Tensor]]) -> list[tuple[Tensor, ...]]:
    """For each step, this process's indices, codebook gradient and new codebook."""
    quantizer = Driver(trial)
    quantizer.load(state)
    parameters = quantizer.codebook_parameters()
    if trial.world_size > 1:
        quantizer.distribute()
    history: list[tuple[Tensor, ...]] = []
    for shares in batches:
        call = quantizer.call(shares[trial.rank])
        call.objective().backward()
        found = [parameter.grad.flatten().cpu() for parameter in parameters if parameter.grad is not None]
        gradient = torch.cat([torch.zeros(1), *found]).double()
        quantizer.nudge(parameters)
        history.append((call.indices, gradient, quantizer.codebook()))
    return history


def _expect_as_joined(
    trial: QuantizerTrial, state: dict[str, Any], batches: list[list[Tensor]], copies: int = 1, first_judged: int = 1
) -> None:
    """Ranks that get ``copies`` of their shares learn what one process does from one copy of all the shares."""
    world_size, counts = len(batches[0]), [len(share) for share in batches[0]]
    joined = _train_from(trial, state, [[torch.cat(shares)] for shares in batches])
    repeated = [[share.repeat_interleave(copies, 0) for share in shares] for shares in batches]
    ranks = trial.on_ranks(_train_from, world_size, state, repeated)
    for step, ((indices, gradient, codebook), *shares) in enumerate(zip(joined, *ranks, strict=True), 1):
        if not torch.equal(indices.repeat_interleave(copies), torch.cat([share[0] for share in shares])):
            if step <= first_judged:
                raise NotApplicable(_OTHER_CODES)
            return  # The codebooks were equal within rounding, so a near tie fell the other way.
        if step < first_judged:
            continue
        for rank, (_, own_gradient, own_codebook) in enumerate(shares):
            where = f"at step {step} with {counts} vectors, rank {rank}'s codebook"
            expected = gradient / (world_size if trial.traits.reduction == "sum" else 1)
            expect_gradient(own_gradient, expected, f"{where} gradient", "one process's")
            expect_close(own_codebook, codebook, where, rounding(codebook))


@KIND.must(
    pinned=[{"world_size": 2}, {"world_size": 3}], applies={**_DISTRIBUTED, **LEARNS, "revival": ["never", "optional"]}
)
def ranks_match_joined_batch(trial: QuantizerTrial, world_size: int) -> None:
    """From a given codebook, without revival, ranks learn what one process learns from their batches joined.

    Counts and sums may be added up over the ranks, or averaged. Gradient codebooks get equal batches, since
    DistributedDataParallel averages the ranks' means; others get any.

    Statistics that stay on one rank, or means that are averaged without their counts, waste or misweigh the data.
    """
    quantizer = Driver(trial)
    quantizer.warm_up()
    state = {name: _on_cpu(value) for name, value in quantizer.save().items()}
    counts = [32] * world_size if trial.traits.update == "gradient" else [70, 9, 33][:world_size]
    batches = [list(noise(step, sum(counts), 8).split(counts)) for step in range(3)]
    if trial.traits.update == "gradient":
        _expect_as_joined(trial, state, batches)
        return
    violations = []
    for attempt in _ways_to_join(trial, state, batches, "after_step" in quantizer.hooks):
        try:
            _expect_as_joined(trial, state, *attempt)
            return
        except Violation as violation:
            violations.append(violation)
    raise violations[0]


def _ways_to_join(
    trial: QuantizerTrial, state: dict[str, Any], batches: list[list[Tensor]], loop_helps: bool
) -> Iterator[tuple[list[list[Tensor]], int, int]]:
    """Batches, copies and the first judged step, for each sound way of joining the ranks' statistics."""
    world_size = len(batches[0])
    yield batches, 1, 1
    yield batches, world_size, 1  # Averaging undoes a copy of each share for each rank.
    if loop_helps:
        # A loop that averages all buffers averages the codes too. The next step derives them from the statistics
        # again, and they stay so if all ranks have the same batch.
        yield [batches[0], [_agreed_vectors(trial, state, batches[0])] * world_size], world_size, 2


def _agreed_vectors(trial: QuantizerTrial, state: dict[str, Any], shares: list[Tensor]) -> Tensor:
    """The vectors that get the same code from the ranks as from one process, after a step on ``shares``."""
    world_size, batch = len(shares), torch.cat(shares)
    repeated = [share.repeat_interleave(world_size, 0) for share in shares]
    alone = _train_from(trial, state, [[batch], [batch]])
    first_rank, *_ = trial.on_ranks(_train_from, world_size, state, [repeated, [batch] * world_size])
    agreed = batch[alone[-1][0] == first_rank[-1][0]]
    if not len(agreed):
        raise NotApplicable(_OTHER_CODES)
    return agreed


def _on_cpu(value: Any) -> Any:
    return value.cpu() if isinstance(value, Tensor) else value
