"""The layouts of ranks and workers on which the laws run. Each is read once, and the requirements share the reading."""

from dataclasses import dataclass, field
from typing import Any

from audioref_conformance.kinds.data.loader.runs import Epoch, Setup, read_epochs
from audioref_conformance.kinds.data.loader.traits import LoaderTrial

# Enough for many shards and for a shuffle that chance never repeats.
_ITEMS_PER_RANK = 160


@dataclass
class _Readings:
    """Those of the subject that this process checked last, under the same traits and seed."""

    run: tuple[Any, ...] = ()
    epochs: dict[tuple[Setup, int], list[list[Epoch]]] = field(default_factory=dict)


_readings = _Readings()


def layouts(trial: LoaderTrial) -> list[dict[str, Any]]:
    """Pinned inputs. ``workers=None`` means none, unless the subject needs one."""
    world_sizes = (2,) if trial.traits.process_group else (1, 2)
    return [{"world_size": ranks, "workers": workers} for workers in (None, 2) for ranks in world_sizes]


def sharded_layouts(trial: LoaderTrial) -> list[dict[str, Any]]:
    return [layout for layout in layouts(trial) if layout["world_size"] > 1]


def setup_of(trial: LoaderTrial, world_size: int, workers: int | None, items: int = _ITEMS_PER_RANK) -> Setup:
    """About ``items`` for each rank, in at least 16 batches or shards. The ranks and batches don't divide them."""
    batch_size = trial.traits.batch_size or 4
    steps = max(items, 16 * trial.traits.shard_size, 16 * batch_size) // batch_size
    return Setup(world_size * steps * batch_size + 2 * batch_size + 1, world_size, batch_size, workers)


def observe(trial: LoaderTrial, setup: Setup, epochs: int | None = None) -> list[list[Epoch]]:
    """``read_epochs``, remembered while this process checks the same subject.

    By default it reads three epochs, or two where each costs the start of workers.
    """
    epochs = epochs or (2 if setup.workers else 3)
    run = trial.subject.adapter, trial.traits, trial.seed
    if run != _readings.run:
        _readings.run, _readings.epochs = run, {}
    if (setup, epochs) not in _readings.epochs:
        _readings.epochs[setup, epochs] = read_epochs(trial, setup, epochs)
    return _readings.epochs[setup, epochs]
