"""Plays one rank's training script: seeds the global generators, builds the loader, and starts its epochs."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.toolkit import AdapterError, brief

_TURN_SECONDS = 2.0
_ALL_BUILT_SECONDS = 10.0
_ENDLESS_ROWS_PER_FILE = 200


def batch_size(trial: PipelineTrial) -> int:
    return trial.traits.batch_size or 4


class Script:
    """``turns`` is an empty folder that the ranks share, if there are several."""

    def __init__(self, trial: PipelineTrial, paths: list[str], workers: int, turns: Path | None = None) -> None:
        self.trial = trial
        if turns is None:
            self.loader = self._build(paths, workers)
        else:
            # Adapters write manifests, perhaps all to one place, so the ranks build in turn. They don't wait long,
            # since the rank before may itself be waiting for them in a collective.
            _wait_for(turns, trial.rank, _TURN_SECONDS * trial.rank)
            try:
                self.loader = self._build(paths, workers)
            finally:
                (turns / str(trial.rank)).touch()
            _wait_for(turns, trial.world_size, _ALL_BUILT_SECONDS)
        if isinstance(self.loader, str | bytes) or not isinstance(self.loader, Iterable):
            raise AdapterError(f"the adapter returned {brief(self.loader)}, which can't be iterated")

    def _build(self, paths: list[str], workers: int) -> Any:
        trial = self.trial
        trial.seed_global_rngs(1000 * trial.seed + (trial.rank if trial.traits.global_seed == "per_rank" else 0))
        arguments = trial.rank, trial.world_size, batch_size(trial)
        try:
            return trial.call(list(paths), *arguments, workers)
        except ValueError as error:
            # DataLoader takes options such as persistent_workers only with workers.
            if workers or "num_workers" not in str(error):
                raise
            return trial.call(list(paths), *arguments, 1)

    @property
    def is_spent_by_one_epoch(self) -> bool:
        return isinstance(self.loader, Iterator)

    def is_meant_for_one_pass(self, files: int) -> bool:
        """Of a loader whose epoch didn't end: nothing tells it of epochs, and one is as long as a whole run."""
        if self.trial.traits.calls_set_epoch and self._epoch_holders():
            return False
        try:
            return len(self.loader) * batch_size(self.trial) * self.trial.world_size > _ENDLESS_ROWS_PER_FILE * files
        except (TypeError, NotImplementedError):
            return True

    @property
    def is_stream(self) -> bool:
        return not isinstance(self.loader, DataLoader) or isinstance(self.loader.dataset, IterableDataset)

    def batches(self, epoch: int) -> Iterator[Any]:
        if self.trial.traits.calls_set_epoch:
            for holder in self._epoch_holders():
                holder.set_epoch(epoch)
        return iter(self.loader)

    def _epoch_holders(self) -> list[Any]:
        """A loader with a ``set_epoch`` of its own is trusted to pass it on."""
        if hasattr(self.loader, "set_epoch"):
            return [self.loader]
        sampler, batcher, dataset = (
            getattr(self.loader, name, None) for name in ("sampler", "batch_sampler", "dataset")
        )
        batcher = batcher if hasattr(batcher, "set_epoch") else getattr(batcher, "sampler", None)
        dataset = dataset if hasattr(dataset, "set_epoch") else getattr(dataset, "sampler", None)
        return list({id(each): each for each in (sampler, batcher, dataset) if hasattr(each, "set_epoch")}.values())


def _wait_for(turns: Path, ranks: int, seconds: float) -> None:
    """Until the first ``ranks`` ranks have built their loaders."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not all((turns / str(rank)).exists() for rank in range(ranks)):
        time.sleep(0.005)
