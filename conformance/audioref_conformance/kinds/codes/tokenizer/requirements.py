"""What a tokeniser must do, whatever its design."""

import copy
from collections.abc import Callable

import hypothesis
import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.codes.tokenizer.contract import KIND
from audioref_conformance.kinds.codes.tokenizer.driver import Driver, ready
from audioref_conformance.kinds.codes.tokenizer.traits import TokenizerTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect, expect_close
from audioref_conformance.laws.rounding import gaussian, peak, rounding


def _but_for_ties(check: Callable[[int], None]) -> None:
    """Fails only if ``check(seed)`` fails for four inputs.

    Rounding may tip a near tie to another token. If that befalls 3% of inputs, the false-alarm rate is 1e-6.
    """
    for seed in range(3):
        try:
            return check(seed)
        except Violation:
            continue
    return check(3)


def _seeded_tokens(driver: Driver, x: Tensor, seed: int = 0) -> Tensor:
    """All the tokens in one row, under fixed random draws."""
    driver.trial.seed_global_rngs(seed)
    return torch.cat([tensor.flatten() for tensor in driver.tokens(x)])


def _expect_tokens(got: Tensor, expected: Tensor, when: str) -> None:
    expect(got.shape == expected.shape, f"{when}, there are {len(got)} tokens in place of {len(expected)}")
    same = int((got == expected).sum())
    expect(same == len(got), f"{when}, {same} of {len(got)} tokens ({same / len(got):.0%}) are the same")


def _is_random(driver: Driver) -> bool:
    x = driver.input(0)
    return not torch.equal(_seeded_tokens(driver, x, 0), _seeded_tokens(driver, x, 1))


@KIND.must()
def round_trip(trial: TokenizerTrial) -> None:
    """In evaluation mode, decoding an input's tokens gives what `forward` gives, before and after training calls.

    The decoder is trained on values that it will never get from tokens.
    """
    driver = ready(trial)

    def check(seed: int, gain: float) -> None:
        x = gain * driver.input(seed)
        trial.seed_global_rngs(0)
        got = driver.rebuilt(x)
        trial.seed_global_rngs(0)
        with torch.no_grad():
            expected = driver.forward(x)
        time = trial.traits.time_axis - x.ndim
        frames = min(got.shape[time], expected.shape[time])
        # x + (code − x) is rounded at the size of x, in each of up to 32 stages.
        allowance = rounding(expected) + 32 * torch.finfo(torch.float32).eps * peak(x)
        level = "" if gain * driver.gain == 1 else f"for an input {gain * driver.gain} times the usual level, "
        what = f"{level}beside forward(x), decode(encode(x))"
        expect_close(got.narrow(time, 0, frames), expected.narrow(time, 0, frames), what, allowance)

    try:
        _but_for_ties(lambda seed: check(seed, 1))
    except Violation:
        if _is_random(driver):
            raise NotApplicable("its tokens are random, and encode and forward don't draw alike") from None
        raise
    _but_for_ties(lambda seed: check(seed, 8))
    trial.step("after two calls in training mode")
    driver.train()
    _but_for_ties(lambda seed: check(seed, 1))


def _expect_in_range(trial: TokenizerTrial, tensors: list[Tensor], when: str) -> None:
    size = trial.traits.size
    sizes = size if isinstance(size, tuple | list) else [size] * len(tensors)
    expect(len(sizes) == len(tensors), f"{when}, there are {len(tensors)} tensors of tokens, not {len(sizes)}")
    for tokens, limit in zip(tensors, sizes, strict=True):
        low, high = int(tokens.min()), int(tokens.max())
        if limit is not None:
            expect(low >= 0 and high < limit, f"{when}, tokens run from {low} to {high}, but size is {limit}")


@KIND.must()
def in_range(trial: TokenizerTrial) -> None:
    """Tokens lie from 0 to below the declared `size`, also for silent and very loud input. Waves stay within ±1.

    A language model's embedding is indexed out of range, long after the tokens were stored.
    """
    if trial.traits.size is None:
        raise NotApplicable("the subject declares no size")
    driver = ready(trial)
    for gain in (1, 0, 8, 1000):
        x = gain * driver.input(0)
        if trial.traits.takes_waves:  # A companding code, such as µ-law, is defined only up to full scale.
            x = x.clamp(-driver.gain, driver.gain)
        _expect_in_range(trial, driver.tokens(x), f"at {gain * driver.gain} times the usual level")


@KIND.must()
def batch_independent(trial: TokenizerTrial) -> None:
    """In evaluation mode, what an item's tokens decode to doesn't depend on the other items, or on their number.

    A corpus gets other tokens with each batch size and order.
    """
    driver = ready(trial)

    def rebuilt(x: Tensor, row: int, seed: int = 0) -> Tensor:
        trial.seed_global_rngs(seed)
        return driver.rebuilt(x)[row]

    def check(seed: int) -> None:
        x, others = driver.input(seed, rows=3), driver.input(seed + 20, rows=3)
        expected = rebuilt(x, 1)
        allowance = 10 * rounding(expected)  # A whole codec's decoder is deep, and another token changes far more.
        if peak(rebuilt(x, 1) - expected) > allowance:
            raise NotApplicable("its output varies from call to call, even under one seed")
        got = rebuilt(torch.stack([4 * others[0], x[1], others[2] / 4]), 1)
        expect_close(got, expected, "between other items, an item's decode(encode(x))", allowance)
        # A batch of another size would draw other random numbers.
        if torch.equal(rebuilt(x, 1, seed=1), expected):
            expect_close(rebuilt(x[1:2], 0), expected, "alone, an item's decode(encode(x))", allowance)

    _but_for_ties(check)


@KIND.must()
def eval_is_pure(trial: TokenizerTrial) -> None:
    """Once it has been trained, calls in evaluation mode change neither its state nor the tokens that it gives.

    Validation data trains the codebook, and a corpus's tokens depend on the order in which it was encoded.
    """
    driver = ready(trial)
    driver.train()
    x, other = driver.input(0), 2 * driver.input(1)

    @torch.no_grad()
    def evaluate() -> None:
        driver.rebuilt(other)
        if driver.has_forward:
            driver.forward(other)

    before = _seeded_tokens(driver, x)
    laws.eval_is_pure(driver.module, evaluate)
    if not _is_random(driver):
        _expect_tokens(_seeded_tokens(driver, x), before, "after other calls in evaluation mode")


@KIND.should()
def eval_repeats(trial: TokenizerTrial) -> None:
    """In evaluation mode, an input gets the same tokens each time.

    Sampling or dropout that stays on gives a corpus other tokens on every run.
    """
    driver = ready(trial)
    x = driver.input(0)
    _expect_tokens(_seeded_tokens(driver, x, 1), _seeded_tokens(driver, x, 0), "in a second call")


@KIND.must(pinned=[{"into": "a new module"}, {"into": "a used module"}])
def reloads(trial: TokenizerTrial, into: str) -> None:
    """A module that loads a `state_dict` encodes and decodes as the one that saved it, even if it was used before.

    A checkpoint's tokens mean something else after a restart, or after the best or the averaged weights are loaded.
    """
    saved = ready(trial)
    saved.train()
    x = saved.input(0)
    state = copy.deepcopy(saved.module.state_dict())
    tokens = _seeded_tokens(saved, x)
    if not torch.equal(_seeded_tokens(saved, x), tokens):
        raise NotApplicable("its tokens vary from call to call, even under one seed")
    trial.seed_global_rngs(0)
    values = saved.rebuilt(x)

    loaded = Driver(trial, seed=1)
    if into == "a used module":
        loaded.scramble(only_zeros=False)  # The adapter may give the same weights every time.
        loaded.rebuilt(x)
    loaded.load(state)
    _expect_tokens(_seeded_tokens(loaded, x), tokens, f"after a load into {into}")
    trial.seed_global_rngs(0)
    expect_close(loaded.rebuilt(x), values, f"after a load into {into}, decode(tokens)", rounding(values))


@KIND.must(applies={"differentiable": [True]})
def passes_gradient(trial: TokenizerTrial) -> None:
    """In training mode, a loss on `forward`'s values gives each channel of the input a finite gradient that isn't 0.

    The encoder before it is never trained by the task.
    """
    driver = ready(trial)
    driver.module.train()
    x = driver.input(0, rows=4).requires_grad_()
    x.grad = torch.zeros_like(x)
    for seed in range(3):  # Any one call may drop stages.
        values = driver.forward(x)
        expect(values.requires_grad, "forward(x) has no gradient")
        (values * gaussian(seed, *values.shape)).sum().backward(inputs=[x])
    laws.finite({"the gradient at the input": x.grad})
    reached = x.grad.ne(0).any(trial.traits.time_axis).any(0)
    expect(reached.any(), "no gradient reaches the input")
    expect(reached.all(), f"{int((~reached).sum())} of the input's {reached.numel()} channels get no gradient")


@KIND.should(pinned=[{"by": "autocast"}, {"by": "module.bfloat16()"}])
def low_precision(trial: TokenizerTrial, by: str) -> None:
    """In bfloat16, tokens stay in range, and are at least three quarters as varied as in float32.

    Indices that are summed in bfloat16 merge above 256, and most of the vocabulary is never used.
    """
    driver = ready(trial)
    x = driver.input(0, rows=2 if trial.traits.takes_waves else 32).bfloat16()
    exact = driver.tokens(x.float())
    state = copy.deepcopy(driver.module.state_dict())
    try:
        if by == "autocast":
            with torch.autocast(trial.device.type, torch.bfloat16):
                rounded = driver.tokens(x.float())
        else:
            driver.module.bfloat16()
            rounded = driver.tokens(x)
    except RuntimeError as error:
        trial.remark(f"it doesn't run under {by}: {error}")
        hypothesis.reject()
    finally:
        driver.module.float()
        driver.load(state)  # The adapter may give the same module every time.
    _expect_in_range(trial, rounded, f"under {by}")
    expect(len(rounded) == len(exact), f"under {by}, there are {len(rounded)} tensors of tokens, not {len(exact)}")
    for wide, narrow in zip(exact, rounded, strict=True):
        many, few = len(wide.unique()), len(narrow.unique())
        # The 8 is for rare tokens, which come and go by chance.
        expect(few >= 0.75 * many - 8, f"an input has {many} different tokens in float32, but {few} under {by}")
