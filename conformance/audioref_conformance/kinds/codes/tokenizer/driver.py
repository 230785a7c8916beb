"""Builds a tokeniser, brings it to a state in which its tokens tell inputs apart, and calls it."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.tokenizer.traits import TokenizerTrial
from audioref_conformance.kinds.model_calls import first_accepted, naming_the_layout, without_cudnn
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, as_tensor, brief
from audioref_conformance.laws.rounding import gaussian

_KEYS = ("module", "encode", "decode", "forward")


def integer_tensors(tokens: Any) -> list[Tensor]:
    """Those in a nest, in order, as int64 on the CPU. Anything else in it, such as a scale, is only for ``decode``."""
    if isinstance(tokens, Tensor | np.ndarray):
        tensor = as_tensor(tokens, "the tokens")
        return [] if tensor.is_floating_point() else [tensor.long()]
    if dataclasses.is_dataclass(tokens) and not isinstance(tokens, Mapping):
        tokens = vars(tokens)
    parts = tokens.values() if isinstance(tokens, Mapping) else tokens if isinstance(tokens, list | tuple) else ()
    return [tensor for part in parts for tensor in integer_tensors(part)]


class Driver:
    """A new subject in evaluation mode, built under ``seed``, and not yet called."""

    def __init__(self, trial: TokenizerTrial, seed: int = 0) -> None:
        trial.seed_global_rngs(seed)
        self.trial, self.parts = trial, trial.call()
        if not isinstance(self.parts, Mapping):
            raise AdapterError(f"the adapter returned {brief(self.parts)}, not a dict")
        if unknown := [key for key in self.parts if key not in _KEYS]:
            raise AdapterError(f"the adapter's dict has the key {unknown[0]!r}; its keys are {', '.join(_KEYS)}")
        if missing := [key for key in _KEYS[:3] if not callable(self.parts.get(key))]:
            raise AdapterError(f"the adapter's dict has no {' or '.join(missing)} that can be called")
        if not isinstance(self.parts["module"], nn.Module):
            raise AdapterError(f"`module` is {brief(self.parts['module'])}, not an nn.Module")
        self.module: nn.Module = self.parts["module"].to(trial.device).eval()
        self.has_forward = self.parts.get("forward") is not None
        self.length, self.gain = 0, 1

    def find_length(self) -> None:
        traits = self.trial.traits
        with naming_the_layout(traits, traits.lengths_to_try, lambda x, length: self.rebuilt(x)):
            self.length, _ = first_accepted(
                traits.lengths_to_try, lambda length: self.rebuilt(traits.noise(0, 2, length))
            )

    def input(self, seed: int, rows: int = 2) -> Tensor:
        return self.gain * self.trial.traits.noise(seed, rows, self.length)

    @torch.no_grad()
    def tokens(self, x: Tensor) -> list[Tensor]:
        nest = self._use("encode", self._given(x))
        if not (tensors := [tensor for tensor in integer_tensors(nest) if tensor.numel()]):
            raise AdapterError(f"encode(x) gave {brief(nest)}, which holds no integer tensor")
        return tensors

    @torch.no_grad()
    def rebuilt(self, x: Tensor) -> Tensor:
        """``decode(encode(x))``."""
        nest = self._use("encode", self._given(x))
        return self._values("decode(tokens)", self._use("decode", nest), x)

    def forward(self, x: Tensor) -> Tensor:
        if not self.has_forward:
            raise NotApplicable("the subject has no forward")
        return self._values("forward(x)", self._use("forward", self._given(x)), x)

    def train(self) -> None:
        """A few calls in training mode, which start codebooks and move averages. Inference-only code may refuse."""
        self.module.train()
        with contextlib.suppress(Exception):
            for seed in (10, 11):
                (self.forward if self.has_forward else self.tokens)(self.input(seed, rows=4))
        self.module.eval()

    def load(self, state: Mapping[str, Any]) -> None:
        self.trial.enter(self.module.load_state_dict, state)

    def scramble(self, only_zeros: bool) -> None:
        """Loads noise into the module's matrices: into those that are all zeros, or on top of all."""
        state = self.module.state_dict()
        for seed, (name, value) in enumerate(state.items()):
            is_matrix = isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1
            if is_matrix and not (only_zeros and value.any()):
                level = float(value.float().square().mean().sqrt()) or 1.0
                state[name] = value + level * gaussian(seed + (0 if only_zeros else 1000), *value.shape).to(value)
        self.load(state)

    def sharpen(self) -> None:
        """Clears biases, which drown what an untrained encoder passes on, and fills empty codebooks with faint codes.

        Among those the direction of a vector decides, however short it is.
        """
        state = self.module.state_dict()
        for seed, (name, value) in enumerate(state.items()):
            if not (isinstance(value, Tensor) and value.is_floating_point()):
                continue
            if name.rpartition(".")[2].startswith("bias"):
                state[name] = torch.zeros_like(value)
            elif value.ndim > 1 and not value.any():
                state[name] = 1e-3 * gaussian(seed, *value.shape).to(value)
        self.load(state)

    def find_gain(self) -> bool:
        """Whether there is a level at which inputs get different tokens. An untrained encoder passes little on."""
        for gain in (1, 30, 1000):
            self.gain = gain
            first, second = (self.tokens(self.input(seed)) for seed in (0, 1))
            if not all(map(torch.equal, first, second)):
                return True
        return False

    def _given(self, x: Tensor) -> Tensor:
        """A copy for the subject, which may write to it."""
        return x.to(self.trial.device, copy=True)

    def _use(self, part: str, argument: object) -> Any:
        self.trial.restart_clock()
        with without_cudnn():
            return self.trial.enter(self.parts[part], argument)

    def _values(self, call: str, values: Any, x: Tensor) -> Tensor:
        if not isinstance(values, Tensor):
            raise AdapterError(f"{call} gave {brief(values)}, not a tensor of values")
        transposed = x.ndim == 3 and values.shape == x.mT.shape != x.shape
        if transposed or values.shape[:1] != x.shape[:1]:
            raise AdapterError(
                f"with layout={self.trial.traits.layout!r}, x has shape {tuple(x.shape)}, "
                f"but {call} has shape {tuple(values.shape)}"
            )
        return values.cpu()


def ready(trial: TokenizerTrial, seed: int = 0) -> Driver:
    """A subject whose tokens depend on its input. Many begin with codebooks of zeros, for training or a checkpoint."""
    driver = Driver(trial, seed)
    driver.find_length()
    if driver.find_gain():
        return driver
    for fill in (functools.partial(Driver.scramble, only_zeros=True), Driver.sharpen):
        # A new one, since the last may have cached its codes.
        length, driver = driver.length, Driver(trial, seed)
        driver.length = length
        fill(driver)
        driver.train()
        if driver.find_gain():
            trial.remark("its first tokens were all alike, so its codebooks were filled with noise")
            return driver
    raise NotApplicable("it gives every input the same tokens: load trained weights in the adapter")
