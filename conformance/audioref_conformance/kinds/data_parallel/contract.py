"""What a data-parallel adapter returns, and its traits."""

from typing import Any, Protocol

import torch

from audioref_conformance.kinds.data_parallel.probes import Probe, numbered_rows
from audioref_conformance.kinds.data_parallel.tiers import real_gpus
from audioref_conformance.kinds.toolkit import AdapterError, Kind, Trait, Trial, brief


class DataParallel(Protocol):
    """The module, wrapped. It is on ``devices[0]`` already, and so are the inputs; the outputs go there too.

    Any split of axis 0 into consecutive chunks conforms. ``devices`` is a list of ``torch.device``, which may repeat.

    Optional, with the signatures that ``torch.nn.DataParallel`` gives them, for checks on fake GPUs:
    ``scatter(inputs, kwargs, devices)``, which returns the argument tuples and the keyword dicts of the replicas, and
    ``gather(outputs, output_device)``.
    """

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any: ...


def smoke(trial: Trial) -> None:
    if trial.device.type == "cuda":
        devices = real_gpus(trial, 2)
    elif trial.traits.needs_gpu:
        return
    else:
        devices = [torch.device("cpu")] * 2
    try:
        wrapper = trial.call(Probe().to(devices[0]), devices)
        if not callable(wrapper):
            raise AdapterError(f"the adapter returned {brief(wrapper)}, which can't be called")
        output = wrapper(numbered_rows(4, devices[0]))
    except Exception as error:
        if devices[0].type == "cuda":
            raise
        raise AdapterError(
            f"the first call, on two CPU devices, raised {error!r}. If the subject only runs on GPUs, "
            "declare needs_gpu=True."
        ) from error
    if not isinstance(output, torch.Tensor):
        raise AdapterError(f"the wrapper returned {brief(output)} where the module returns a tensor")


KIND = Kind(
    name="data_parallel",
    summary="Splits a batch over the devices of one process, runs a replica on each chunk, and joins the outputs.",
    arguments=("module", "devices"),
    returns="a callable that takes the module's arguments; optionally with `scatter` and `gather` methods",
    smoke=smoke,
    preload=("torch._dynamo",),  # Fake tensors import it on first use.
    traits={
        "needs_gpu": Trait(False, "It can't put replicas on CPU devices, so most checks need `--device cuda`."),
        "finds_devices": Trait(False, "The adapter also takes `devices=None`, and then uses what the machine has."),
        "keywords": Trait(True, "The wrapper takes keyword arguments for the module."),
        "scalars": Trait(
            "per_replica",
            "0-d outputs gather to a vector with one entry for each replica, or to the mean over the batch.",
            choices=("per_replica", "mean"),
        ),
        "buffers": Trait(
            "first",
            "After a call the module's buffers are those of replica 0, or an average over the replicas.",
            choices=("first", "averaged"),
        ),
        "pad_value": Trait(
            None,
            "What it pads outputs with when their trailing shapes differ; None if it refuses them.",
            types=(float, type(None)),
        ),
    },
)
