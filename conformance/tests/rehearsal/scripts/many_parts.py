"""One file with a part of each kind that a target is written for. It trains as soon as it is imported."""

import argparse
from pathlib import Path

import soundfile
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Sampler

import audioref

parser = argparse.ArgumentParser()
parser.add_argument("--note")
parser.add_argument("--files", default="lists/train.txt")
parser.add_argument("--sample-rate", type=int, default=8000)
parser.add_argument("--api-key", default="hunter2")
options = parser.parse_args()
CROP = options.sample_rate // 4
Path(options.files).with_name("it-trained").touch()


class Crops(Dataset):
    def __init__(self, options):
        self.paths = [line.split("|")[0] for line in Path(options.files).read_text().splitlines()]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave = torch.from_numpy(soundfile.read(self.paths[index], dtype="float32")[0])
        wave = nn.functional.pad(wave, (0, max(0, CROP - len(wave))))
        start = int(torch.randint(len(wave) - CROP + 1, ()))
        return wave[start : start + CROP], 12 + index % 8


class Shuffler(Sampler):
    def __init__(self, dataset, seed=0):
        self.size, self.seed = len(dataset), seed

    def __iter__(self):
        return iter(torch.randperm(self.size, generator=torch.Generator().manual_seed(self.seed)).tolist())

    def __len__(self):
        return self.size


class Smoother(nn.Module):
    """Its norm sees the padding."""

    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(width, 6, 1), nn.GroupNorm(1, 6))

    def forward(self, x, mask):
        return self.layers(x) * mask, mask


class Scaler(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, lengths):
        return self.function(x)


class Quantizer(nn.Module):
    def __init__(self, n_e, e_dim, beta):
        super().__init__()
        self.embedding, self.beta = nn.Embedding(n_e, e_dim), beta

    def forward(self, x):
        rows = x.transpose(1, 2)
        indices = (rows[..., None, :] - self.embedding.weight).square().sum(-1).argmin(-1)
        codes = self.embedding(indices).transpose(1, 2)
        loss = self.beta * (x - codes.detach()).square().mean() + (x.detach() - codes).square().mean()
        return loss, {"codes": indices}, x + (codes - x).detach()


mel = audioref.LogMel(8000, 256, 256, 64, 10)
smoother, scaler = Smoother(10), Scaler(lambda x: 2 * x)
quantizer, stack = Quantizer(32, 6, 0.25), audioref.ResidualVQ(6, 12, 2)
crops = Crops(options)
optimizer = torch.optim.SGD([*smoother.parameters(), *quantizer.parameters()], 1e-3)
for waves, lengths in DataLoader(crops, 3, sampler=Shuffler(crops)):
    frames = scaler(mel(waves), lengths + 32 - lengths.max())
    latents, _ = smoother(frames, (torch.arange(frames.shape[2]) < lengths[:, None, None]).float())
    loss = quantizer(latents)[0] + stack(latents).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
