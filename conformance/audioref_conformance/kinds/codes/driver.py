"""Calls a quantiser or a stack, and validates what it gives. Our side of each call is CPU rows (N, D)."""

import contextlib
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
import torch.nn.functional as F
from hypothesis.errors import UnsatisfiedAssumption
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from audioref_conformance.kinds.codes.traits import QuantizingTraits
from audioref_conformance.kinds.toolkit import AdapterError, Trial, as_tensor, brief

Hook = Callable[..., Any]
# What an adapter returns. Each kind's template.py describes the keys.
Hooks = dict[str, Any]
T = TypeVar("T")
DeclaredTraits = TypeVar("DeclaredTraits", bound=QuantizingTraits)

# Sizes that suit constructors which want a power of two, or a multiple of the number of heads.
PLAIN_DIM, PLAIN_SIZE = 8, 16
USE_TOKENIZER = "this kind can't describe that; use ac.tokenizer (`audioref init tokenizer`)"


def noise(seed: int, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def batch(seed: int) -> Tensor:
    """(180, 8): a number of vectors that both kinds can lay out."""
    return noise(seed, 180, 8)


@dataclass
class BaseCall:
    """One call: the input ``x`` and the ``values`` (N, D), the ``loss`` unless it is implicit, and the ``indices``."""

    x: Tensor
    values: Tensor
    loss: Tensor | None
    indices: Tensor

    def objective(self, task: Tensor | float = 0.0) -> Tensor:
        """A training loss whose task gradient is ``task``. The values take part even at 0, for implicit losses."""
        return (self.values * task).sum() + (0 if self.loss is None else self.loss)


class RefusedSizes(UnsatisfiedAssumption):
    """The constructor takes plain sizes, but not these. The example is left out."""


def build(trial: Trial, sizes: tuple[int, ...], plain: tuple[int, ...], *switches: bool) -> object:
    """What the adapter returns for ``sizes``. It may refuse them, if it takes the ``plain`` ones."""
    try:
        return trial.call(*sizes, *switches)
    except Exception:
        if sizes == plain:
            raise
        trial.call(*plain, *switches)
        trial.remark("sizes that the constructor refuses were left out")
        raise RefusedSizes from None


def of_a_telling_size(new: Callable[[int], T]) -> T:
    """A subject with 5 codes if it takes that size, which tells a codebook's rows from its 8 columns."""
    try:
        return new(5)
    except RefusedSizes:
        return new(PLAIN_SIZE)


class BaseDriver(ABC, Generic[DeclaredTraits]):
    """A module and its hooks, in training mode on the trial's device."""

    def __init__(
        self, trial: Trial[DeclaredTraits], returned: object, required: str, optional: Collection[str]
    ) -> None:
        keys = ["module", required, "forward", *optional, "after_step", "after_load"]
        if isinstance(returned, Mapping) and "module" in returned and returned.get(required) is None:
            raise AdapterError(f"the adapter gives no {required}. If there is none, as in FSQ or LFQ, {USE_TOKENIZER}")
        if not isinstance(returned, Mapping) or not {"module", required} <= returned.keys() <= set(keys):
            found = f"the keys {list(returned)}" if isinstance(returned, Mapping) else type(returned).__name__
            raise AdapterError(f"the adapter returned {found}; it needs module and {required}, and may use {keys[2:]}")
        if not isinstance(returned["module"], nn.Module):
            raise AdapterError(f"module is {brief(returned['module'])}, not a torch.nn.Module")
        for name, hook in returned.items():
            if not callable(hook):
                raise AdapterError(f"{name} must be a function, such as a lambda, not {type(hook).__name__}")
        self.trial, self.traits, self.hooks = trial, trial.traits, returned
        self.module: nn.Module = returned["module"].to(trial.device).train()
        self.forward: Hook = returned.get("forward", self.module)
        self.axis: int = self.traits.layout.index("D")
        self._dtype = torch.float32

    @abstractmethod
    def own_codebooks(self) -> list[Tensor]:
        """The subject's own tensors, one for each stage."""

    @abstractmethod
    def call(self, x: Tensor, mask: Tensor | None = None) -> BaseCall:
        """One call on ``x`` (N, D), with an optional ``mask`` (N,)."""

    @abstractmethod
    def train(self, x: Tensor, mask: Tensor | None = None) -> BaseCall:
        """As ``call``, with the rest of a training step."""

    def halve(self) -> None:
        self._dtype = torch.bfloat16
        self.module.to(self._dtype)

    def positions(self, count: int, items: int | None = None) -> tuple[int, ...]:
        """The input's shape without D, for ``count`` vectors in ``items`` batch items."""
        items = items or min(count, 2 - count % 2)
        length = count // items if items else 4
        width = 2 - length % 2
        return {2: (count,), 3: (items, length), 4: (items, length // width, width)}[len(self.traits.layout)]

    def laid_out(self, rows: Tensor, items: int | None = None) -> Tensor:
        shaped = rows.reshape(*self.positions(len(rows), items), rows.shape[1]).movedim(-1, self.axis)
        return shaped.to(self.trial.device).clone(memory_format=torch.contiguous_format)

    def mask_laid_out(self, mask: Tensor, items: int | None = None) -> Tensor:
        return mask.reshape(self.positions(len(mask), items)).to(self.trial.device)

    def rows(self, tensor: Tensor) -> Tensor:
        return tensor.movedim(self.axis, -1).flatten(0, -2).cpu()

    def through(self, hook: str, rows: Tensor, *leading: Any) -> Tensor:
        """``rows`` after an optional projection, in float64. The subject's own layers run in their own dtype."""
        if hook not in self.hooks:
            return rows.double()
        given = self.laid_out(rows.to(self._dtype))
        return self.checked_rows(self.trial.enter(self.hooks[hook], *leading, given), len(rows), hook).double()

    def checked_rows(self, result: object, count: int, hook: str) -> Tensor:
        """What ``hook`` gave for ``count`` vectors, as rows."""
        axes = len(self.traits.layout)
        if isinstance(result, Tensor) and result.ndim == axes and len(rows := self.rows(result)) == count:
            return rows
        raise AdapterError(f"for {count} vectors in the layout {self.traits.layout}, {hook} gave {_described(result)}")

    def geometry(self, rows: Tensor) -> Tensor:
        """Rows between which Euclidean distance is the subject's metric."""
        return F.normalize(rows, dim=-1) if self.traits.metric == "cosine" else rows

    def run(self, x: Tensor, *mask: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """One call on ``x`` in the subject's layout → values as rows, indices as returned, and the loss if any."""
        result = self.trial.enter(self.forward, x, *mask)
        if not isinstance(result, tuple | list) or len(result) not in (2, 3):
            found = f"{len(result)} things" if isinstance(result, tuple | list) else type(result).__name__
            raise AdapterError(f"forward returned {found}, not (values, indices, loss) or (values, indices)")
        values, indices, loss = (*result, None)[:3]
        if not (isinstance(values, Tensor) and values.is_floating_point()):
            raise AdapterError(f"forward's first result must be the quantised values, got {_described(values)}")
        if isinstance(indices, list | tuple) and indices and all(isinstance(part, Tensor) for part in indices):
            if len(shapes := {tuple(part.shape) for part in indices}) > 1:
                raise AdapterError(f"forward gives indices at several rates, {sorted(shapes)}: {USE_TOKENIZER}")
            indices = torch.stack(indices)
        indices = as_tensor(indices, "forward's second result")
        if indices.is_floating_point():
            raise AdapterError(f"forward's second result must be the integer indices, got {_described(indices)}")
        if loss is not None and as_tensor(loss, "forward's third result").numel() != 1:
            raise AdapterError(f"forward's third result must be a scalar loss, got {_described(loss)}: reduce it")
        if values.shape != x.shape:
            raise AdapterError(f"input of shape {tuple(x.shape)} gives values of {tuple(values.shape)}")
        return self.rows(values), indices.long(), None if loss is None else torch.as_tensor(loss).sum().cpu()

    def checked_codebook(self, codebook: object) -> Tensor:
        if not isinstance(codebook, Tensor) or codebook.ndim != 2:
            found = f"a codebook must be a (K, code size) tensor, got {_described(codebook)}"
            if isinstance(codebook, Tensor) and codebook.ndim == 3 and len(codebook) == 1:
                raise AdapterError(f"{found}: drop its first axis")
            raise AdapterError(f"{found}. If there is none, or one for each group or head, {USE_TOKENIZER}")
        return codebook.to("cpu", torch.float64, copy=True)

    @contextlib.contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """Undo the block's assignments to the module's attributes and buffers.

        A getter may fill a cache that the training loop, which never asks, would leave empty.
        """
        tables = [table for module in self.module.modules() for table in (vars(module), module._buffers)]
        saved = [(table, dict(table)) for table in tables if isinstance(table, dict)]  # A scripted module's aren't.
        try:
            yield
        finally:
            for table, entries in saved:
                for name in table.keys() - entries.keys():
                    del table[name]
                table.update(entries)

    def evaluate(self, x: Tensor) -> Tensor:
        """The values (N, D) of one call in evaluation mode."""
        with self.evaluating():
            return self.run(self.laid_out(x))[0]

    def after_step(self) -> None:
        """Do what the subject's training loop does after the optimiser's step."""
        if "after_step" in self.hooks:
            self.hooks["after_step"]()

    def save(self) -> dict[str, Any]:
        return copy.deepcopy(self.module.state_dict())

    def load(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(copy.deepcopy(state))
        if "after_load" in self.hooks:
            self.hooks["after_load"]()

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """As a validation loop runs: in evaluation mode, without gradients."""
        was_training = self.module.training
        self.module.eval()
        with torch.no_grad():
            yield
        self.module.train(was_training)

    def distribute(self) -> None:
        """From now on, make every call through ``DistributedDataParallel``."""
        model = _Model(self.module, self.forward).to(self.trial.device)
        # Moving averages kept as parameters, and stages that dropout leaves out, get no gradient.
        self.forward = self.trial.enter(DistributedDataParallel, model, find_unused_parameters=True)

    def nudge(self, parameters: list[Tensor]) -> None:
        """A small descent step whose length doesn't depend on the loss's scale or on this rank's data."""
        with torch.no_grad():
            for parameter in parameters:
                if parameter.grad is not None:
                    parameter -= 0.01 * F.normalize(parameter.grad.flatten(), dim=0).view_as(parameter)
        self.after_step()
        self.module.zero_grad()


class _Model(nn.Module):
    """The smallest model round a quantiser. DistributedDataParallel refuses one without parameters."""

    def __init__(self, quantizer: nn.Module, call: Hook) -> None:
        super().__init__()
        self.quantizer, self._call = quantizer, [call]
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor) -> Any:
        return self._call[0](self.gain * x)


def _described(value: object) -> str:
    return f"{value.dtype} of shape {tuple(value.shape)}" if isinstance(value, Tensor) else brief(value)
