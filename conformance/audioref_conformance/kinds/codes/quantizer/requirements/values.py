"""What one call returns, and how often it waits for the GPU."""

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import RELATIVE, conditioning, expect_nearest
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver, warmed
from audioref_conformance.kinds.codes.quantizer.inputs import ONE_CALL
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial
from audioref_conformance.kinds.codes.requirements import expect_few_waits_in_a_step
from audioref_conformance.kinds.host_waits import on_a_gpu
from audioref_conformance.kinds.toolkit import Violation, expect, expect_close


def _modes(quantizer: Driver) -> dict[str, bool]:
    """A call that replaces codes, searches, then averages uses a codebook that can't be seen from outside."""
    hidden = quantizer.traits.revival == "always" and quantizer.traits.update == "ema"
    return {"in evaluation": False} if hidden else {"in evaluation": False, "in training": True}


@torch.no_grad()
def chosen_codes(quantizer: Driver, call: Call) -> tuple[Tensor, Tensor, Tensor]:
    """Each vector's code from before the call or after, whichever the output shows; its decoding; the tolerance."""
    codes = torch.stack([call.before[call.indices], call.after[call.indices]])
    decoded = torch.stack([quantizer.through("project_out", side) for side in codes])
    pick = (decoded - call.values).norm(dim=2).nan_to_num(torch.inf).argmin(0), torch.arange(len(call.x))
    latents = quantizer.latents(call.x)
    # x + (e − x) rounds at the size of the larger.
    size = torch.cat([latents, codes[pick], decoded[pick]], 1).abs().amax(1, keepdim=True)
    return codes[pick], decoded[pick], RELATIVE * size * conditioning(latents, codes[pick], quantizer.traits.gradient)


def _expect_nearest_on_either_side(quantizer: Driver, call: Call, latents: Tensor, context: str) -> None:
    rows = quantizer.geometry(latents)
    try:
        expect_nearest(rows, quantizer.geometry(call.before), call.indices, context)
    except Violation as violation:
        try:
            expect_nearest(rows, quantizer.geometry(call.after), call.indices, context)
        except Violation:
            raise violation from None


@KIND.must(**ONE_CALL)
def nearest(trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
    """Each vector gets the index of a code that is nearest under the declared metric, within float32 rounding.

    Wrong codes add error that training can't remove, and pull codes towards vectors that aren't theirs.
    """
    quantizer = warmed(trial, dim, size, seed)
    for context, training in _modes(quantizer).items():
        quantizer.module.train(training)
        call = quantizer.call(noise(seed, count, dim))
        _expect_nearest_on_either_side(quantizer, call, quantizer.latents(call.x), context)


@KIND.must(**ONE_CALL)
def output_is_code(trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
    """Each output vector is the code that its index names, after any output projection.

    The decoder trains on values that it never gets from stored indices.
    """
    quantizer = warmed(trial, dim, size, seed)
    for context, training in _modes(quantizer).items():
        quantizer.module.train(training)
        call = quantizer.call(noise(seed, count, dim))
        _, decoded, tolerance = chosen_codes(quantizer, call)
        expect_close(call.values, decoded, f"{context}, the output as (vector, element)", tolerance)


@KIND.must(
    given={"items": st.integers(1, 4), "length": st.integers(1, 9), "strided": st.booleans()},
    pinned=[
        {"items": 1, "length": 1, "strided": False},
        {"items": 8, "length": 8, "strided": False},
        {"items": 3, "length": 6, "strided": True},
    ],
    cost=4,
)
def shape(trial: QuantizerTrial, items: int, length: int, strided: bool) -> None:
    """Values have the input's shape and dtype, with one index per vector, at any batch size and memory layout.

    A squeezed axis or a view of transposed memory breaks on the last batch of an epoch, or on a new encoder.
    """
    quantizer = warmed(trial)
    for training in (False, True):
        quantizer.module.train(training)
        call = quantizer.call(noise(0, items * length, 8), items=items, strided=strided)
        expect(call.values.dtype == torch.float32, f"float32 input gives {call.values.dtype} values")


@KIND.should(pinned=[{"case": "float64"}, {"case": "empty"}])
def unusual_input(trial: QuantizerTrial, case: str) -> None:
    """A float64 module takes float64 input, and a batch of no vectors passes through and harms no code.

    Gradient checks need the first; filtering a batch sometimes leaves the second, hours into a run.
    """
    quantizer = warmed(trial)
    if case == "float64":
        quantizer.module.double()
    call = quantizer.call(noise(0, 16, 8).double() if case == "float64" else torch.zeros(0, 8))
    expect(call.after.isfinite().all(), "the codebook is no longer finite")


# Several starts: a quantiser that has lost most of its codes while warming up has no near ties to get wrong.
@KIND.should(pinned=[{"dtype": dtype, "seed": seed} for seed in range(3) for dtype in ("float32", "bfloat16")])
def autocast(trial: QuantizerTrial, dtype: str, seed: int) -> None:
    """Under bfloat16 autocast a training step runs, and the search is still right to float32 rounding.

    Distances with 8 bits of precision send many vectors to the wrong code, in training only.
    """
    trial.seed_global_rngs(seed)
    quantizer = warmed(trial, size=32, seed=seed)
    x = noise(seed, 2000, 8).to(getattr(torch, dtype))
    for context, training in _modes(quantizer).items():
        quantizer.module.train(training)
        with torch.autocast(trial.device.type, torch.bfloat16):
            call = quantizer.call(x)
            project = quantizer.hooks.get("project_in", torch.clone)
            latents = quantizer.rows(project(quantizer.laid_out(x))).detach().double()
        _expect_nearest_on_either_side(quantizer, call, latents, f"{context} under {trial.device.type} autocast")
    quantizer.module.train()
    with torch.autocast(trial.device.type, torch.bfloat16):
        call = quantizer.call(x)
    call.objective(1.0).backward()
    expect(call.after.isfinite().all(), "the codebook is no longer finite")


@KIND.should()
def host_waits(trial: QuantizerTrial) -> None:
    """On a GPU, a steady training step makes the CPU wait at most twice: enough to ask whether the codebook has
    started, and whether a code is dead.

    At each `.item()`, boolean index or blocking copy, the GPU's queue runs empty and it idles until the CPU refills it.
    """
    with on_a_gpu(trial):
        expect_few_waits_in_a_step(warmed(trial), noise(0, 256, 8), 2, "a training step")
