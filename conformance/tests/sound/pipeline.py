"""Sound pipelines that are written quite unlike the reference's."""

import itertools
import random
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, get_worker_info, random_split

import audioref_conformance as ac

TRAITS = {"sample_rate": 8000, "seconds": 1}


def load(path):
    wave, rate = soundfile.read(path, dtype="float32")
    if rate != 8000:
        raise ValueError(f"{path} is at {rate} Hz")
    return torch.from_numpy(wave)


class Normalised(Dataset):
    """Its gain differs between files, but isn't random."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave = load(self.paths[index])
        return wave / wave[:500].std(), index


def pad_longest_first(items):
    waves, indices = zip(*sorted(items, key=lambda item: -len(item[0])), strict=True)
    shares = torch.tensor([len(wave) / len(waves[0]) for wave in waves])
    return {"audio": (pad_sequence(list(waves)), shares), "index": torch.tensor(indices)}


@ac.pipeline(audio=("audio", 0), lengths=("audio", 1), name="index", shuffles=False, tail="drop", **TRAITS)
def time_first_in_order(paths, rank, world_size, batch_size, num_workers):
    """Asks torch.distributed for its rank. Its sampler pads the shares, and its loader drops a short last batch."""
    dataset = Normalised(paths)
    sampler = DistributedSampler(dataset, shuffle=False) if world_size > 1 else None
    return DataLoader(
        dataset, batch_size, sampler=sampler, num_workers=num_workers, collate_fn=pad_longest_first, drop_last=True
    )


def crop(path):
    wave = load(path)
    start = random.randint(0, max(0, len(wave) - 2048))
    noisy = wave[start : start + 2048] * np.random.choice([0.5, 1])
    return {"key": Path(path).stem, "wave": noisy + 0.01 * torch.randn_like(noisy)}


class Shards(IterableDataset):
    """Gives every worker as many whole shards, and leaves out the rest."""

    def __init__(self, paths, rank, world_size):
        self.shards = [paths[first : first + 4] for first in range(0, len(paths) - 3, 4)]
        self.rank, self.world_size, self.epoch = rank, world_size, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        streams = self.world_size * workers
        shards = random.Random(self.epoch).sample(self.shards, len(self.shards) // streams * streams)
        return map(crop, itertools.chain(*shards[self.rank * workers + number :: streams]))


@ac.pipeline(tail="drop", **TRAITS)
def whole_shards_uncollated(paths, rank, world_size, batch_size, num_workers):
    return DataLoader(Shards(paths, rank, world_size), batch_size, num_workers=num_workers, collate_fn=list)


class Endless(IterableDataset):
    """Training reads it once, so it may begin alike each time."""

    def __init__(self, paths, rank):
        self.paths, self.rank = paths, rank

    def __iter__(self):
        worker = get_worker_info()
        random.seed(f"{self.rank} {worker and worker.id}")
        while True:
            yield crop(random.choice(self.paths))["wave"]


@ac.pipeline(**TRAITS)
def endless_random_files(paths, rank, world_size, batch_size, num_workers):
    return DataLoader(Endless(paths, rank), batch_size, num_workers=num_workers, collate_fn=list)


def pad_frames(items):
    window = torch.hann_window(256)
    frames = [torch.stft(wave, 256, 80, window=window, return_complex=True).abs().log().T for wave, _ in items]
    return pad_sequence(frames, batch_first=True), [len(each) for each in frames]


@ac.pipeline(sample_rate=8000, seconds=5, features=0, hop_length=80, lengths=1, sharded=False, held_out=0.2)
def only_frames_on_one_process(paths, rank, world_size, batch_size, num_workers):
    training, _ = random_split(Normalised(paths), [0.8, 0.2])
    return DataLoader(training, batch_size, shuffle=True, num_workers=num_workers, collate_fn=pad_frames)
