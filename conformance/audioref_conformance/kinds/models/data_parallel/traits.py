"""The variations that a subject of the kind ``data_parallel`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class DataParallelTraits(Traits):
    needs_gpu: bool = trait(
        "It can't put replicas on CPU devices, so without `--device cuda` it gets simulated GPUs.", default=False
    )
    finds_devices: bool = trait(
        "The adapter also takes `devices=None`, and then uses what the machine has.", default=False
    )
    keywords: bool = trait("The wrapper takes keyword arguments for the module.", default=True)
    scalars: Literal["per_replica", "mean"] = trait(
        "0-d outputs gather to a vector with one entry for each replica, or to the mean over the batch.",
        default="per_replica",
    )
    buffers: Literal["first", "averaged"] = trait(
        "After a call the module's buffers are those of replica 0, or an average over the replicas.", default="first"
    )
    pad_value: float | None = trait(
        "What it pads outputs with when their trailing shapes differ; None if it refuses them.", default=None
    )


DataParallelTrial = Trial[DataParallelTraits]
