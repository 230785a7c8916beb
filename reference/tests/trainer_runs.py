"""One process of test_trainers.py. It writes the batches of each run as JSON."""

import json
import os
import sys
from pathlib import Path

import lightning
import resumed_runs
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from audioref import BucketBatchSampler, EndlessDistributedSampler, ShardedSampler, build_dataloader

DATA, EPOCHS = range(49), 4
LENGTHS = [10 + index * 7 % 23 for index in DATA]
FOLDER = Path(sys.argv[1])


def buckets():
    return BucketBatchSampler(LENGTHS, 88)


def loader(**options):
    return build_dataloader(DATA, batch_size=4, collate_fn=torch.tensor, **options)


LOADERS = {
    "sharded": lambda: DataLoader(DATA, 4, sampler=ShardedSampler(DATA)),
    "endless": lambda: DataLoader(DATA, 4, sampler=EndlessDistributedSampler(DATA, passes=1)),
    "buckets": lambda: DataLoader(DATA, batch_sampler=buckets()),
    "loader": lambda: loader(drop_last=False),
    "loader with ranks": lambda: loader(rank=torch.distributed.get_rank(), world_size=2, drop_last=False),
    "loader of buckets": lambda: loader(batch_sampler=buckets()),
}


class Recorder(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.make_loader, self.epochs = make_loader, [[] for _ in range(EPOCHS)]

    def train_dataloader(self):
        return self.make_loader()

    predict_dataloader = train_dataloader

    def training_step(self, batch):
        self.epochs[self.current_epoch].append(batch.tolist())
        return self.weight * 0

    def predict_step(self, batch):
        return batch.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


def trainer(*callbacks, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": EPOCHS, "callbacks": list(callbacks), "enable_checkpointing": bool(callbacks), **options}
    return lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **quiet, **options)


def fit(make_loader, *callbacks, checkpoint=None, **options):
    model = Recorder(make_loader)
    try:
        trainer(*callbacks, **options).fit(model, ckpt_path=checkpoint)
    except (TypeError, ValueError) as error:
        return str(error)
    return model.epochs


def lightning_runs(early):
    for name, made in early.items():
        yield f"early {name}", fit(lambda made=made: made)
    outside = LOADERS["buckets"]()
    yield "buckets outside the hook", fit(lambda: outside)
    yield "buckets left alone", fit(lambda: outside, use_distributed_sampler=False)
    for name, make in LOADERS.items():
        yield name, fit(make)

    make = LOADERS["loader of buckets"]
    fit(make, ModelCheckpoint(FOLDER, "{step}", save_top_k=-1, every_n_train_steps=11))
    yield "buckets from step 11", fit(make, checkpoint=FOLDER / "step=11.ckpt")
    for name, make in {"loader": loader, "loader of buckets": LOADERS["loader of buckets"]}.items():
        yield f"{name} predicts", trainer().predict(Recorder(make))
        yield f"{name} predicts outside the hook", trainer().predict(Recorder(None), make())


def epochs_of(loader):
    epochs = [[batch.tolist() for batch in loader] for _ in range(EPOCHS)]
    assert [len(epoch) for epoch in epochs] == [len(loader)] * EPOCHS
    return epochs


def refusal(function):
    try:
        function()
    except ValueError as error:
        return str(error)


def loaded():
    resumed = loader()
    resumed.load_state_dict(resumed.state_dict() | {"epoch": 2, "consumed": 1})
    return resumed


def rates(batches, prepare_scheduler, prepare_loader, epochs=1):
    """The learning rates of one epoch, under a schedule that falls to 0 over ``epochs`` times the loader's length."""
    accelerator, optimizer = Accelerator(cpu=True), torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(batches))
    optimizer = accelerator.prepare(optimizer)
    scheduler = accelerator.prepare(scheduler) if prepare_scheduler else scheduler
    seen = []
    for _ in accelerator.prepare(batches) if prepare_loader else batches:
        seen += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    return seen


def accelerate_runs(early):
    accelerator = Accelerator(cpu=True)
    for name, made in early.items():
        yield f"early {name}", epochs_of(accelerator.prepare(made))
    for name, make in LOADERS.items():
        yield name, epochs_of(accelerator.prepare(make()))
    dispatcher = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=True))
    yield "dispatched", epochs_of(dispatcher.prepare(LOADERS["sharded"]()))
    splitter = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(split_batches=True))
    yield "draws in split batches", [batch["items"].tolist() for batch in splitter.prepare(resumed_runs.loader())]
    evaluated = accelerator.prepare(loader(shuffle=False))
    yield "gathered", [item for batch in evaluated for item in accelerator.gather_for_metrics(batch).tolist()]

    replaced = loader()
    list(accelerator.prepare(replaced))
    yield "state of a prepared loader", refusal(replaced.state_dict)
    yield "loaded and prepared", refusal(lambda: list(accelerator.prepare(loaded())))
    yield "prepared scheduler", refusal(lambda: rates(loader(), True, False, epochs=2))
    yield "prepared scheduler and sampler", refusal(lambda: rates(LOADERS["sharded"](), True, True, epochs=2))
    yield (
        "rates",
        [rates(loader(), False, False), rates(loader(world_size=1), True, True), rates(loader(), True, False)],
    )


def fabric_runs():
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    for name in ("sharded", "loader", "loader of buckets"):
        yield name, epochs_of(fabric.setup_dataloaders(LOADERS[name]()))
    yield "loaded", refusal(lambda: list(fabric.setup_dataloaders(loaded())))


runs = {}
if "RANK" in os.environ:
    early = [{name: LOADERS[name]() for name in ("sharded", "loader", "loader of buckets")} for _ in range(2)]
    runs["lightning"] = dict(lightning_runs(early[0]))
    runs["accelerate"] = dict(accelerate_runs(early[1]))
    runs["fabric"] = dict(fabric_runs())
runs["resumed"] = dict(resumed_runs.table(FOLDER))
(FOLDER / f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(runs))
if "RANK" in os.environ:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
