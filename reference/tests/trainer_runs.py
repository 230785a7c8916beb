"""One of the two processes of test_trainers.py. It writes the batches of each run, epoch by epoch, as JSON."""

import json
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from audioref import BucketBatchSampler, EndlessDistributedSampler, ShardedSampler, build_dataloader

DATA, EPOCHS = range(48), 4
LENGTHS = [10 + index * 7 % 23 for index in DATA]
FOLDER = Path(sys.argv[1])


def buckets():
    return BucketBatchSampler(LENGTHS, 88)


def loader(**options):
    place = {"rank": torch.distributed.get_rank(), "world_size": 2}
    return build_dataloader(DATA, batch_size=4, collate_fn=torch.tensor, **place, **options)


LOADERS = {
    "sharded": lambda: DataLoader(DATA, 4, sampler=ShardedSampler(DATA)),
    "endless": lambda: DataLoader(DATA, 4, sampler=EndlessDistributedSampler(DATA, passes=1)),
    "buckets": lambda: DataLoader(DATA, batch_sampler=buckets()),
    "loader": loader,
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
    yield "made before the group", fit(lambda: early)
    yield "no rank", fit(lambda: build_dataloader(DATA, batch_size=4, collate_fn=torch.tensor))
    outside = LOADERS["buckets"]()
    yield "buckets outside the hook", fit(lambda: outside)
    yield "buckets left alone", fit(lambda: outside, use_distributed_sampler=False)
    for name, make in LOADERS.items():
        folder = FOLDER / name
        steps = ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=2)
        epochs = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
        yield name, fit(make, *([steps, epochs] if "loader" in name else []))
        if "loader" in name:
            for checkpoint in ("step=2", "step=8", "step=12", "epoch=1"):
                yield f"{name} from {checkpoint}", fit(make, checkpoint=folder / f"{checkpoint}.ckpt")
            yield f"{name} predicts", trainer().predict(Recorder(make))


def epochs_of(loader):
    epochs = [[batch.tolist() for batch in loader] for _ in range(EPOCHS)]
    assert [len(epoch) for epoch in epochs] == [len(loader)] * EPOCHS
    return epochs


def accelerate_runs(early):
    accelerator = Accelerator(cpu=True)
    yield "made before the group", epochs_of(accelerator.prepare(early))
    for name, make in LOADERS.items():
        yield name, epochs_of(accelerator.prepare(make()))

    replaced = loader()
    list(accelerator.prepare(replaced))
    try:
        replaced.state_dict()
    except ValueError as error:
        yield "state of a prepared loader", str(error)

    dispatcher = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=True))
    yield "dispatched", epochs_of(dispatcher.prepare(LOADERS["sharded"]()))

    saved, resumed = loader(), loader()
    saving, resuming = Accelerator(cpu=True), Accelerator(cpu=True)
    saving.register_for_checkpointing(saved)
    resuming.register_for_checkpointing(resumed)
    list(saved)
    batches = iter(saved)
    next(batches)
    saving.save_state(FOLDER / "accelerate")
    saving.wait_for_everyone()
    resuming.load_state(FOLDER / "accelerate")
    yield "unprepared", [[batch.tolist() for batch in rest] for rest in (batches, resumed)]


early_loaders = [LOADERS["sharded"]() for _ in range(2)]
runs = {"lightning": dict(lightning_runs(early_loaders[0])), "accelerate": dict(accelerate_runs(early_loaders[1]))}
(FOLDER / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(runs))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
