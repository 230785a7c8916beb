"""Calls what an adapter returned. The suite's side of each call is CPU rows (N, D), whatever the subject's layout."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from audioref_conformance.kinds.quantizer.traits import QuantizingTraits
from audioref_conformance.kinds.toolkit import AdapterError, Trial, as_tensor, brief, expect

Hook = Callable[..., Any]
DeclaredTraits = TypeVar("DeclaredTraits", bound=QuantizingTraits)


class Adapted(Generic[DeclaredTraits]):
    """A module and its hooks, in training mode on the trial's device."""

    def __init__(
        self, trial: Trial[DeclaredTraits], returned: object, required: str, optional: Collection[str]
    ) -> None:
        keys = ["module", required, "forward", *optional]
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

    def rows(self, tensor: Tensor) -> Tensor:
        return tensor.movedim(self.axis, -1).flatten(0, -2).cpu()

    def through(self, hook: str, rows: Tensor, *leading: Any) -> Tensor:
        """``rows`` after an optional projection, in float64. The subject's own layers run in their own dtype."""
        if hook not in self.hooks:
            return rows.double()
        return self.rows(self.hooks[hook](*leading, self.laid_out(rows.to(self._dtype)))).double()

    def geometry(self, rows: Tensor) -> Tensor:
        """Rows between which Euclidean distance is the subject's metric."""
        return F.normalize(rows, dim=-1) if self.traits.metric == "cosine" else rows

    def run(self, x: Tensor, *mask: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """One call on ``x`` in the subject's layout → values as rows, indices as returned, and the loss if any."""
        result = self.forward(x, *mask)
        if not isinstance(result, tuple | list) or len(result) not in (2, 3):
            found = f"{len(result)} things" if isinstance(result, tuple | list) else type(result).__name__
            raise AdapterError(f"forward returned {found}, not (values, indices, loss) or (values, indices)")
        values, indices, loss = (*result, None)[:3]
        if not (isinstance(values, Tensor) and values.is_floating_point()):
            raise AdapterError(f"forward's first result must be the quantised values, got {_described(values)}")
        if isinstance(indices, list | tuple) and indices and all(isinstance(part, Tensor) for part in indices):
            indices = torch.stack(indices)
        indices = as_tensor(indices, "forward's second result")
        if indices.is_floating_point():
            raise AdapterError(f"forward's second result must be the integer indices, got {_described(indices)}")
        if loss is not None and torch.as_tensor(loss).numel() != 1:
            raise AdapterError(f"forward's third result must be a scalar loss, got {_described(loss)}: reduce it")
        expect(values.shape == x.shape, f"input of shape {tuple(x.shape)} gives values of {tuple(values.shape)}")
        return self.rows(values), indices.long(), None if loss is None else torch.as_tensor(loss).sum().cpu()

    def checked_codebook(self, codebook: object) -> Tensor:
        if not isinstance(codebook, Tensor) or codebook.ndim != 2:
            raise AdapterError(f"a codebook must be a (K, code size) tensor, got {_described(codebook)}")
        return codebook.to("cpu", torch.float64, copy=True)

    def distribute(self) -> None:
        """From now on, make every call through ``DistributedDataParallel``."""
        model = _Model(self.module, self.forward).to(self.trial.device)
        # Moving averages kept as parameters, and stages that dropout leaves out, get no gradient.
        self.forward = DistributedDataParallel(model, find_unused_parameters=True)

    def nudge(self, parameters: list[Tensor]) -> None:
        """A small descent step whose length doesn't depend on the loss's scale or on this rank's data."""
        with torch.no_grad():
            for parameter in parameters:
                if parameter.grad is not None:
                    parameter -= 0.01 * F.normalize(parameter.grad.flatten(), dim=0).view_as(parameter)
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
