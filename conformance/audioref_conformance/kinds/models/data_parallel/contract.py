"""The contract of a data-parallel wrapper."""

import torch

from audioref_conformance.kinds.models.data_parallel.driver import joined_output
from audioref_conformance.kinds.models.data_parallel.inputs import Probe, numbered_rows
from audioref_conformance.kinds.models.data_parallel.tiers import take_gpus
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTraits, DataParallelTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def smoke(trial: DataParallelTrial) -> None:
    devices = take_gpus(trial, 2) if trial.device.type == "cuda" else [torch.device("cpu")] * 2
    try:
        joined_output(trial, trial.call(Probe().to(devices[0]), devices), numbered_rows(4, devices[0]))
    except Exception as error:
        if devices[0].type == "cuda" or isinstance(error, AdapterError):
            raise
        raise AdapterError(
            f"the first call, on two CPU devices, raised {error!r}. If the subject only runs on GPUs, "
            "declare needs_gpu=True."
        ) from error


KIND = Kind(
    name="data_parallel",
    summary="Splits a batch over the devices of one process, runs a replica on each chunk, and joins the outputs.",
    arguments=("module", "devices"),
    returns=(
        "a callable that takes the module's arguments; optionally with `scatter` and `gather` methods like those of "
        "`nn.DataParallel`. The module, inputs and outputs are on `devices[0]`, and `devices` may repeat. Any split of "
        "axis 0 into consecutive chunks conforms"
    ),
    smoke=smoke,
    traits=DataParallelTraits,
    template=template_beside(__file__),
)
