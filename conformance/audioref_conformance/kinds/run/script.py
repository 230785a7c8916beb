"""Trains a small adversarial codec on every GPU, and resumes by itself. It is sound, but for the named faults.

python script.py FOLDER [FAULT ...]
"""

import copy
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler

FOLDER, FAULTS = Path(sys.argv[1]), set(sys.argv[2:])
RATE, SAMPLES, HOP = 8000, 768, 8


class Crops(Dataset):
    """Of recordings of noise, each crop with a length of its own and padded."""

    def __init__(self, numbers: range) -> None:
        self.paths, self.generator = [FOLDER / f"{number}.wav" for number in numbers], np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        share = self.generator.random() if "generator_made_once" in FAULTS else float(torch.rand(()))
        samples, rate = soundfile.read(self.paths[index], 2 * SAMPLES, int(share * 100), dtype="float32")
        wave = torch.from_numpy(samples)
        if rate != RATE and "rates_mixed" not in FAULTS:
            wave = wave.view(-1, 2).mean(1)
        length = SAMPLES - 32 * (index % 7)
        return nn.functional.pad(wave[:length], (0, SAMPLES - length))[None], length


def write_recordings() -> None:
    for number in range(52):
        noise = np.random.default_rng(number).uniform(-0.5, 0.5, 3 * SAMPLES)
        soundfile.write(FOLDER / f"{number}.wav", noise, RATE * (1 + number % 2))


class Centre(nn.Module):
    """Subtracts a running mean, which is learned as a codebook is."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(4, 1))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            mean = x.detach().float().mean((0, 2))[:, None] / dist.get_world_size()
            if "buffer_on_each_rank" not in FAULTS:
                dist.all_reduce(mean)
            self.mean.lerp_(mean, 0.1)
        return x - self.mean


class Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        norm: nn.Module = nn.GroupNorm(1, 4) if "norm_sees_padding" in FAULTS else nn.Identity()
        if "norm_sees_batch" in FAULTS:
            norm = nn.BatchNorm1d(4, track_running_stats=False)
        self.encoder = nn.Sequential(nn.Conv1d(1, 4, HOP, HOP), norm, Centre(), nn.Dropout(0.2))
        self.decoder = nn.ConvTranspose1d(4, 1, HOP, HOP)

    def forward(self, wave: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.encoder(wave)
        commitment = (codes.detach() if "commitment_detached" in FAULTS else codes).square().mean()
        made = self.decoder(codes + 0.01 * torch.randn_like(codes) if self.training else codes)
        return made * (torch.arange(made.shape[2], device=made.device) < lengths[:, None, None]), commitment


def make_loader(rank: int) -> tuple[DataLoader, DistributedSampler]:
    crops = Crops(range(48))
    sampler: DistributedSampler = DistributedSampler(crops, rank=0 if "one_shard" in FAULTS else rank)
    batch_size = 3 if "uneven_ranks" in FAULTS and rank else 2
    return DataLoader(crops, batch_size, sampler=sampler, num_workers=2 * ("generator_made_once" in FAULTS)), sampler


class Trainer:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.codec = DistributedDataParallel(Codec().cuda(), [rank])
        self.critic = trained_critic = DistributedDataParallel(nn.Conv1d(1, 2, 15, 8).cuda(), [rank])
        if "critic_in_no_optimizer" in FAULTS:
            trained_critic = DistributedDataParallel(nn.Conv1d(1, 2, 15, 8).cuda(), [rank])
        self.average = copy.deepcopy(self.codec.module).requires_grad_(False)
        self.scaler = torch.amp.GradScaler(init_scale=1024)
        self.optimizers = [torch.optim.Adam(model.parameters(), 1e-2) for model in (self.codec, trained_critic)]
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizers[0], lambda step: min(1, (step + 1) / 50))
        self.parts: dict[str, Any] = {"codec": self.codec, "critic": trained_critic, "average": self.average}
        self.parts |= {"optimizer": self.optimizers[0], "critic_optimizer": self.optimizers[1]}
        self.parts |= {"scaler": self.scaler, "schedule": self.schedule}
        self.losses: list[Tensor] = []

    def step(self, wave: Tensor, lengths: Tensor) -> None:
        if "codebook_moves_twice" in FAULTS:
            self.codec.module(wave, lengths)
        made, commitment = (self.codec.module if "wrapper_bypassed" in FAULTS else self.codec)(wave, lengths)
        if "critic_not_cleared" not in FAULTS:
            self.optimizers[1].zero_grad()
        real, fake = self.critic(torch.cat([wave, made.detach()])).chunk(2)
        self.scaler.scale((real - 1).square().mean() + fake.square().mean()).backward()
        if "critic_in_no_optimizer" in FAULTS:
            self.optimizers[1].step()
        else:
            self.scaler.step(self.optimizers[1])
        self.optimizers[1].zero_grad()
        if "average_moves_twice" in FAULTS:
            self.move_average()

        if "never_cleared" not in FAULTS:
            self.optimizers[0].zero_grad()
        loss = self.distance(made, wave, lengths) + (self.critic(made) - 1).square().mean()
        if "commitment_dropped" not in FAULTS:
            loss = loss + commitment
        self.scaler.scale(loss).backward()
        if "clips_scaled" not in FAULTS:
            self.scaler.unscale_(self.optimizers[0])
        nn.utils.clip_grad_norm_(self.codec.parameters(), 1.0)
        self.scaler.step(self.optimizers[0])
        self.scaler.update()
        if "schedule_idle" not in FAULTS:
            self.schedule.step()
        self.move_average()
        self.losses.append(loss if "graphs_kept" in FAULTS else loss.detach())

    def distance(self, made: Tensor, wave: Tensor, lengths: Tensor) -> Tensor:
        errors = (made - wave).abs() * (torch.arange(SAMPLES, device=wave.device) < lengths[:, None, None])
        if "divides_by_level" in FAULTS:
            errors = errors / wave.abs().mean(2, keepdim=True)
        count = lengths.sum()
        if "mean_on_each_rank" not in FAULTS:
            dist.all_reduce(count)
        return errors.sum() / count

    @torch.no_grad()
    def move_average(self) -> None:
        for average, parameter in zip(self.average.parameters(), self.codec.parameters(), strict=True):
            average.lerp_(parameter, 0.1)

    @torch.no_grad()
    def validate(self, loader: DataLoader) -> None:
        self.codec.train("validation_trains" in FAULTS)
        for wave, lengths in loader:
            print("validation", (self.codec.module(wave.cuda(), lengths.cuda())[0].cpu() - wave).abs().mean())
        self.codec.train("left_in_evaluation" not in FAULTS)

    def save(self, epochs: int) -> None:
        if self.rank == 0 or "every_rank_saves" in FAULTS:
            torch.save((epochs, {name: part.state_dict() for name, part in self.parts.items()}), FOLDER / "last.pt")

    def resume(self) -> int:
        if not (FOLDER / "last.pt").exists():
            return 0
        epochs, states = torch.load(FOLDER / "last.pt", map_location="cpu")
        for name, part in self.parts.items():
            if f"{name}_not_restored" not in FAULTS:
                part.load_state_dict(states[name])
        return epochs - ("epoch_repeated" in FAULTS)


def train(rank: int, gpus: int, store: str) -> None:
    dist.init_process_group("nccl", f"file://{store}", rank=rank, world_size=gpus)
    torch.cuda.set_device(rank)
    torch.manual_seed(0 if "ranks_seeded_alike" in FAULTS else rank)
    trainer, (loader, sampler) = Trainer(rank), make_loader(rank)
    validation = DataLoader(Crops(range(0, 52, 5) if "splits_overlap" in FAULTS else range(48, 52)), 2)
    for epoch in range(trainer.resume(), 1000):
        if "order_frozen" not in FAULTS:
            sampler.set_epoch(epoch)
        for wave, lengths in loader:
            trainer.step(wave.cuda(), lengths.cuda())
        if "weight_becomes_nan" in FAULTS and epoch == 1:
            trainer.codec.module.decoder.bias.data /= 0
        trainer.validate(validation)
        # One after the other, so that the file is sound whoever writes it.
        for turn in range(gpus):
            if turn == rank:
                trainer.save(epoch + 1)
            if rank == 0 or "one_rank_waits" not in FAULTS:
                dist.barrier()


if __name__ == "__main__":
    write_recordings()
    torch.optim.Adam([torch.zeros(1)])  # It imports much, which the forked ranks then share.
    count, store = torch.cuda.device_count(), f"{os.environ.get('TMPDIR', FOLDER)}/store-{os.getpid()}"
    torch.multiprocessing.start_processes(train, (count, store), count, start_method="fork")
