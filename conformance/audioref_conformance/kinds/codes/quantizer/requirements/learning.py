"""How the codebook starts, and how it follows the data."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import EPS, RELATIVE, distances
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver, code_means
from audioref_conformance.kinds.codes.quantizer.inputs import FIRST, TRAINING_RUN, TwoClouds
from audioref_conformance.kinds.codes.quantizer.traits import ENABLED, LEARNS, QuantizerTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect

_CLUSTER_SIZES = torch.tensor([16, 24, 32, 40, 48, 64])
_WINDOW = 6
# Laplace smoothing, with its usual ε of 1e-5 to 1e-3, bends a step by far less than this share of its length.
_STEP_TOLERANCE = 0.02


def _clusters(seed: int, shift_seed: int, shift: float) -> Tensor:
    """Six tight clusters (224, 8), each moved from its place by about ``shift`` along every axis."""
    centres = 3 * noise(seed, 6, 8) + shift * noise(1000 + shift_seed, 6, 8)
    return centres.repeat_interleave(_CLUSTER_SIZES, 0) + 0.2 * noise(seed + 1, 224, 8)


def targets(quantizer: Driver, call: Call) -> tuple[Tensor, Tensor]:
    """Each code's count (K,), and the mean of its vectors (2, K, D): a cosine codebook may normalise them first."""
    latents = quantizer.latents(call.x)
    counts, raw = code_means(latents, call.indices, quantizer.size)
    normalised = code_means(quantizer.geometry(latents), call.indices, quantizer.size)[1]
    return counts, quantizer.geometry(torch.stack([raw, normalised]))


@KIND.must(**TRAINING_RUN, applies={"update": ["ema"]})
def ema_update(trial: QuantizerTrial, seed: int) -> None:
    """Each step moves a used code straight towards the mean of its vectors, as far as the declared decay implies.

    Codes settle beside their vectors, or jump with every batch.
    """
    quantizer = Driver(trial, size=4, data_init=True)
    calls = [quantizer.train(_clusters(seed, 0, 0))]
    # Initial counts and sums vary, so only a code that has been in use for several steps is judged.
    for step in range(1, 100):
        calls = [*calls[-2 * _WINDOW :], quantizer.train(_clusters(seed, step, 0.4))]
        counts = torch.stack([call.indices.bincount(minlength=4) for call in calls])
        steady = (counts >= 16).all(0).nonzero().flatten().tolist()
        if len(calls) > 2 * _WINDOW and steady:
            for code in steady:
                _expect_moving_average(quantizer, calls[-_WINDOW:], code)
            return
    raise NotApplicable("no code stayed in use for long enough to measure its average")


def _expect_moving_average(quantizer: Driver, calls: list[Call], code: int) -> None:
    decay, weight = quantizer.traits.decay, 0.0
    for call in calls:
        old, new = quantizer.geometry(call.before)[code], quantizer.geometry(call.after)[code]
        counts, all_means = targets(quantizer, call)
        count, means = int(counts[code]), all_means[:, code]
        move, way = new - old, means[0] - old
        rounding = 16 * EPS * old.norm()
        expect(move.norm() > rounding, f"code {code} is in use, but a training step leaves it where it was")
        if quantizer.traits.metric == "cosine":  # Normalising hides the rate; the plane and the direction remain.
            plane = torch.cat([old[None], means]).T
            aside = (new - plane @ torch.linalg.pinv(plane, rtol=RELATIVE) @ new).norm()
            expect((means @ move).max() > -rounding, f"code {code} turns away from the mean of its vectors")
        else:
            rate = float(move @ way / way.square().sum())
            aside = (move - rate * way).norm()
            moved = f"code {code} moves {rate:.4g} of the way to the mean of its vectors"
            expect(0 < rate <= 1 + _STEP_TOLERANCE, moved)
            if decay is not None and weight:
                # The average is over vectors, where this batch weighs its count against the past's; or over batches.
                rates = count / (decay * weight + count), 1 - decay
                close = any(abs(rate - r) <= _STEP_TOLERANCE * r + 2 * rounding / way.norm() for r in rates)
                expect(close, f"{moved}; after the step before, decay={decay} gives {rates[0]:.4g}")
            weight = count / rate
        expect(
            aside <= _STEP_TOLERANCE * move.norm() + rounding,
            f"code {code} moves by {move.norm():.3g}, of which {aside:.3g} is not towards the mean of its vectors",
        )


@KIND.must(**TRAINING_RUN, applies=LEARNS)
def learns_clusters(trial: QuantizerTrial, seed: int) -> None:
    """After the data moves, training brings every code in use to the mean of the vectors that choose it.

    A codebook that doesn't follow the encoder keeps its initial error, however long the run.
    """
    quantizer = Driver(trial, size=4, data_init=True)
    start, moved = _clusters(seed, 0, 0), _clusters(seed, seed, 1)
    shift = (quantizer.geometry(quantizer.latents(moved)) - quantizer.geometry(quantizer.latents(start))).norm(dim=1)
    quantizer.train(start)
    for _ in quantizer.steps():
        call = quantizer.train(moved)
        means = targets(quantizer, call)[1]
        error = (quantizer.geometry(call.after) - means).norm(dim=2).amin(0)[call.indices].mean()
        expect(error.isfinite(), "training made the codebook non-finite")
        if error <= 0.05 * shift.mean():
            return
    raise Violation(
        f"the clusters moved by {shift.mean():.3g}; after patience={trial.traits.patience} steps on them, codes "
        f"still lie {error:.3g} from the means of their vectors",
    )


@KIND.must(**TRAINING_RUN, applies={"data_init": ENABLED})
def init_from_data(trial: QuantizerTrial, seed: int) -> None:
    """The first training batch puts every code near its vectors, and no vector is drawn twice if there are enough.

    Codes that start far off, or on top of one another, are dead from the first step.
    """
    # With as many vectors as codes, drawing with replacement repeats one with probability 1 − 3e-27.
    quantizer = Driver(trial, size=64, data_init=True)
    clouds = TwoClouds(quantizer, seed)
    call = quantizer.finish(quantizer.call(clouds.batch(FIRST, 64)))
    far = ~clouds.near(call.after, FIRST)
    expect(not far.any(), f"after the first training batch, {int(far.sum())} of 64 codes lie far from it")
    latents = quantizer.geometry(quantizer.latents(call.x))
    gaps, places = distances(quantizer.geometry(call.after), latents).min(1)
    # A code on a vector goes unused only if it has a twin, or if float32 can't tell that vector from its neighbour.
    alone = distances(latents, latents).kthvalue(2).values.square() > 256 * EPS * latents.square().sum(1)
    unused = call.indices.bincount(minlength=64) == 0
    twins = int((unused & (gaps < 1e-3 * clouds.radii[FIRST]) & alone[places]).sum())
    expect(not twins, f"started from 64 different vectors, {twins} of 64 codes repeat another code")


@KIND.must(**TRAINING_RUN, applies={"data_init": ENABLED})
def init_is_stable(trial: QuantizerTrial, seed: int) -> None:
    """Codes started from the first batch still lie near that data after further steps on it.

    If the moving sums start as means, the first update divides each code by its count, and the start is thrown away.
    """
    quantizer = Driver(trial, data_init=True)
    clouds = TwoClouds(quantizer, seed)
    batch = clouds.batch(FIRST)
    used = None
    for step in range(1, 11):
        call = quantizer.train(batch)
        used = call.indices.unique() if used is None else used
        far = used[~clouds.near(call.after, FIRST)[used]]
        expect(
            not len(far),
            f"after {step} step{'s' * (step > 1)} on the first batch, {len(far)} of 8 codes lie far from it: their "
            f"norm is {call.after[far].norm(dim=1).mean():.3g}, the data's {quantizer.latents(batch)[0].norm():.3g}",
        )
