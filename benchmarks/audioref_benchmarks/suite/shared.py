"""What the files of benchmarks have in common."""

import importlib
from collections.abc import Callable
from types import ModuleType

import pytest
import torch

from audioref_benchmarks.measure import Measure
from audioref_conformance.engine import simulated

# Makes a piece of work on the device that it is given.
Prepare = Callable[[str], Callable[[], object]]

on_cpu, on_cuda = pytest.mark.only_on("cpu"), pytest.mark.only_on("cuda")


def peer(module: str) -> ModuleType:
    """Imports a library, or leaves the benchmark out."""
    library = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        pytest.skip(f"{library}, since {error.name} isn't installed")
    except (ImportError, OSError, RuntimeError) as error:  # Such as a missing system library, or another torch's build.
        first_line = str(error).partition("\n")[0]
        pytest.skip(f"{library}, which doesn't load: {first_line[:100]}")


def role_of(contender: str) -> str:
    return "reference" if contender == "audioref" else "peer"


def count_on_simulated_gpu(measure: Measure, prepare: Prepare) -> None:
    """Adds to a CPU row what a steady call of the same work asks of a GPU. These are counts, and no times."""
    if measure.row.device != "cpu" or simulated.why_unavailable():
        return
    with simulated.devices(1), torch.random.fork_rng(devices=[]):
        work = prepare("cuda")
        work()
        with simulated.count() as counts:
            work()
    measure.figures["host waits (simulated GPU)"] = counts.waits
    measure.figures["operations (simulated GPU)"] = counts.operations
