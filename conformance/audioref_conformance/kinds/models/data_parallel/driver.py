"""Calls a data-parallel wrapper, and validates what it returns."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief


def joined_output(trial: DataParallelTrial, wrapper: Any, x: Tensor) -> Tensor:
    """``wrapper(x)``, for a module that returns a tensor."""
    if not callable(wrapper):
        raise AdapterError(f"the adapter returned {brief(wrapper)}, which can't be called")
    output = trial.enter(wrapper, x)
    if not isinstance(output, Tensor):
        raise AdapterError(f"the wrapper returned {brief(output)} where the module returns a tensor")
    return output


def scattered(trial: DataParallelTrial, wrapper: Any, x: Tensor, devices: object) -> list[list[Tensor]]:
    """For each replica, its chunks of ``x``, of a tensor in a dict, and of a keyword tensor if it takes those."""
    keywords = {"mask": x > 0} if trial.traits.keywords else {}
    result = trial.enter(wrapper.scatter, (x, {"mel": x + 1}), keywords, devices)
    try:
        inputs, kwargs = result
        chunks = [
            [chunk, batch["mel"], *(kwargs[i][key] for key in keywords)] for i, (chunk, batch) in enumerate(inputs)
        ]
        if all(isinstance(chunk, Tensor) for own in chunks for chunk in own):
            return chunks
    except (LookupError, TypeError, ValueError):
        pass
    raise AdapterError(f"scatter gave {brief(result)}, not each replica's arguments and each replica's keywords")


def gathered(trial: DataParallelTrial, wrapper: Any, outputs: list[Tensor], destination: object) -> Tensor:
    """``outputs`` joined by the wrapper's ``gather``, which gets each in a dict."""
    result = trial.enter(wrapper.gather, [{"logits": output} for output in outputs], destination)
    if not (isinstance(result, Mapping) and isinstance(result.get("logits"), Tensor)):
        raise AdapterError(f"gather gave {brief(result)} for dicts of tensors")
    return result["logits"]
