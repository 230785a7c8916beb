"""Under each trainer, a run of three epochs, and the same run resumed from checkpoints at four places.

Each function gives the batches of one run, as this rank got them, and saves at every place unless it is resuming.
"""

import functools
import importlib.util
import itertools

import lightning
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torchdata.stateful_dataloader import StatefulDataLoader

from audioref import ShardedSampler, build_dataloader

# Neither the ranks nor the batch size divide the sizes.
SIZE, SHORT_SIZE, BATCH, EPOCHS = 27, 11, 4, 3
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Augmented(list):
    """An item's whole part is its index, and the rest is a random draw."""

    def __getitem__(self, index):
        return index + float(torch.rand(())) / 2


def as_inputs(items):
    return {"items": torch.tensor(items, dtype=torch.float64)}


def loader(size=SIZE, **options):
    return build_dataloader(Augmented(range(size)), batch_size=BATCH, collate_fn=as_inputs, **options)


def world_size():
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def in_a_loop(batches_of, first_epoch, save):
    seen = []
    for epoch in range(first_epoch, EPOCHS):
        for batch in batches_of(epoch):
            seen.append(batch["items"].tolist())
            save(f"step={len(seen)}", epoch)
        save(f"epoch={epoch}", epoch + 1)
    return seen


def by_hand(folder, checkpoint, options):
    batches, own = loader(**options), folder / str(loader().sampler.rank)
    own.mkdir(parents=True, exist_ok=True)
    if checkpoint:
        batches.load_state_dict(torch.load(own / checkpoint, weights_only=True))

    def save(name, epoch):
        if not checkpoint:
            torch.save(batches.state_dict(), own / name)

    return in_a_loop(lambda epoch: batches, batches.epoch, save)


def stateful_dataloader(folder, checkpoint, options):
    """It restores no generator, so these items have no draws."""
    sampler = ShardedSampler(range(SIZE))
    batches = StatefulDataLoader(range(SIZE), BATCH, sampler=sampler, collate_fn=as_inputs, **options)
    own, first_epoch = folder / str(sampler.rank), 0
    own.mkdir(parents=True, exist_ok=True)
    if checkpoint:
        state, first_epoch = torch.load(own / checkpoint, weights_only=False)
        batches.load_state_dict(state)

    def batches_of(epoch):
        sampler.set_epoch(epoch)
        return batches

    def save(name, epoch):
        if not checkpoint:
            torch.save((batches.state_dict(), epoch), own / name)

    return in_a_loop(batches_of, first_epoch, save)


def accelerate_registered(folder, checkpoint, options):
    accelerator, batches = Accelerator(cpu=True), loader(**options)
    accelerator.register_for_checkpointing(batches)
    if checkpoint:
        accelerator.load_state(folder / checkpoint)

    def save(name, epoch):
        if not checkpoint:
            accelerator.save_state(folder / name)
            accelerator.wait_for_everyone()

    return in_a_loop(lambda epoch: batches, batches.epoch, save)


def accelerate_prepared(folder, checkpoint, options):
    """Accelerate's own recipe, which saves nothing but the number of steps."""
    accelerator = Accelerator(cpu=True)
    batches = accelerator.prepare(loader(**options))
    first_epoch, skipped = divmod(steps_before(checkpoint, len(batches)) if checkpoint else 0, len(batches))

    def batches_of(epoch):
        batches.set_epoch(epoch)
        return accelerator.skip_first_batches(batches, skipped) if epoch == first_epoch and skipped else batches

    return in_a_loop(batches_of, first_epoch, lambda name, epoch: None)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batches):
        self.seen.append([item for batch in batches for item in batch["items"].tolist()])
        return self.weight * 0

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


def under_lightning(folder, checkpoint, options, sizes=(SIZE,)):
    savers = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
    ]
    saving = {"enable_checkpointing": False} if checkpoint else {"callbacks": savers}
    ranks = {"devices": world_size(), "strategy": "ddp" if world_size() > 1 else "auto"}
    trainer, model = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, **ranks, **saving, **QUIET), Recorder()
    loaders = [loader(size, seed=size, **options) for size in sizes]
    trainer.fit(model, loaders, ckpt_path=checkpoint and folder / f"{checkpoint}.ckpt")
    return model.seen


def under_transformers(folder, checkpoint, options, prepared=False):
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, items):
            seen.append(items.tolist())
            return {"loss": self.weight.sum() * 0}

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader(**options)) if prepared else loader(**options)

    saving = {"save_strategy": "no"} if checkpoint else {"save_steps": 1}
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=EPOCHS, use_cpu=True, report_to=[], disable_tqdm=True, **saving
    )
    seen, trainer = [], Trainer(Model(1, 1, bias=False), arguments, train_dataset=range(SIZE))
    trainer.remove_callback(transformers.PrinterCallback)
    step = checkpoint and steps_before(checkpoint, len(trainer.get_train_dataloader()))
    trainer.train(checkpoint and str(folder / f"checkpoint-{step}"))
    trainer.accelerator.wait_for_everyone()
    return seen


TRAINERS = {
    "by hand": by_hand,
    "StatefulDataLoader": stateful_dataloader,
    "Lightning": under_lightning,
    "Lightning, two loaders": functools.partial(under_lightning, sizes=(SIZE, SHORT_SIZE)),
    "Accelerate, registered": accelerate_registered,
    "Accelerate, prepared": accelerate_prepared,
}
if importlib.util.find_spec("transformers"):
    TRAINERS["transformers"] = under_transformers
    TRAINERS["transformers, prepared"] = functools.partial(under_transformers, prepared=True)


def steps_before(checkpoint, steps_an_epoch):
    unit, _, number = checkpoint.partition("=")
    return int(number) if unit == "step" else (int(number) + 1) * steps_an_epoch


def table(folder):
    """For each trainer and setting: the unbroken run, and for each place the steps before it and the resumed run."""
    worker_counts = (0, 1) if world_size() == 1 else (0,)
    for (name, run), workers, drop_last in itertools.product(TRAINERS.items(), worker_counts, (False, True)):
        row, options = f"{name}/{workers}/{drop_last}", {"num_workers": workers, "drop_last": drop_last}
        # Half of the rows with workers keep them, which also spares forks.
        options["persistent_workers"] = bool(workers and drop_last)
        unbroken = run(folder / row, None, options)
        steps = len(unbroken) // EPOCHS
        places = {
            "in the first epoch": "step=1",
            "in a later epoch": f"step={2 * steps - 1}",
            "at an epoch's last batch": f"step={2 * steps}",
            "after an epoch": "epoch=1",
        }
        resumed = {place: (steps_before(at, steps), run(folder / row, at, options)) for place, at in places.items()}
        yield row, {"unbroken": unbroken, **resumed}
