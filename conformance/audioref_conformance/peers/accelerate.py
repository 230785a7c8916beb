"""Accelerate's prepared DataLoader, with its stateful mode off and on."""

from typing import Any

from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

import audioref_conformance as ac


def _prepared(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int, **options: Any) -> Any:
    PartialState(cpu=True)
    loader = DataLoader(dataset, batch_size, shuffle=True, num_workers=num_workers)
    sharding = {"num_processes": world_size, "process_index": rank}
    return prepare_data_loader(loader, **sharding, use_seedable_sampler=True, data_seed=0, **options)


@ac.loader()
def prepared_loader(*arguments: Any) -> Any:
    return _prepared(*arguments)


@ac.loader(resumes_draws=False)
def stateful_loader(*arguments: Any) -> Any:
    """It leaves the global generators to ``Accelerator.save_state``."""
    return _prepared(*arguments, use_stateful_dataloader=True)
