"""What the recorder of ``audioref rehearse`` costs a training step, with models of the size of HiFi-GAN V1's.

python benchmarks/rehearsal_cost.py [STEPS]

It trains plainly on the CPU, then in a rehearsal on one simulated GPU, and prints each step's time and the memory in
use.
"""

import itertools
import json
import statistics
import subprocess
import sys
import time

import psutil
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from torch.utils.data import DataLoader, TensorDataset

from audioref_conformance.rehearsal.rehearsing import run_rehearsal
from audioref_conformance.rehearsal.settings import Settings

BATCH, FRAMES, BANDS, HOP = 2, 32, 80, 256
WARM_UP = 2


def convolution(*sizes: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Module:
    inputs, outputs, kernel = sizes
    layer = nn.Conv1d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, groups)
    return nn.Sequential(nn.LeakyReLU(0.1), weight_norm(layer))


class Stage(nn.Module):
    def __init__(self, width: int, factor: int) -> None:
        super().__init__()
        self.up = weight_norm(nn.ConvTranspose1d(2 * width, width, 2 * factor, factor, factor // 2))
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(width, width, kernel, dilation=dilation), convolution(width, width, kernel))
            for kernel in (3, 7, 11)
            for dilation in (1, 3, 5)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.up(x)
        for block in self.blocks:
            x = x + block(x) / 3
        return x


class Critics(nn.Module):
    PERIODS = (2, 3, 5, 7, 11)

    def __init__(self) -> None:
        super().__init__()
        by_period = [(1, 32, 5, 3, 1), (32, 128, 5, 3, 1), (128, 512, 5, 3, 1), (512, 1024, 5, 3, 1)]
        by_scale = [(1, 128, 15, 1, 1), (128, 128, 41, 2, 4), (128, 256, 41, 2, 16), (256, 512, 41, 4, 16)]
        by_scale += [(512, 1024, 41, 4, 16), (1024, 1024, 41, 1, 16)]
        head = [(1024, 1024, 5, 1, 1), (1024, 1, 3, 1, 1)]
        self.stacks = nn.ModuleList(
            nn.Sequential(*(convolution(a, b, k, stride=s, groups=g) for a, b, k, s, g in layers + head))
            for layers in [by_period] * len(self.PERIODS) + [by_scale] * 3
        )

    def forward(self, wave: Tensor) -> list[Tensor]:
        views = [wave.unfold(2, period, period).transpose(1, 3).flatten(0, 1).mT for period in self.PERIODS]
        views += [nn.functional.avg_pool1d(wave, factor) for factor in (1, 2, 4)]
        return [stack(view) for stack, view in zip(self.stacks, views, strict=True)]


def train(steps: int, device: str) -> None:
    stages = [Stage(width, factor) for width, factor in ((256, 8), (128, 8), (64, 2), (32, 2))]
    generator = nn.Sequential(convolution(BANDS, 512, 7), *stages, convolution(32, 1, 7), nn.Tanh()).to(device)
    critics = Critics().to(device)
    optimizers = [torch.optim.AdamW(model.parameters(), 2e-4) for model in (generator, critics)]
    items = TensorDataset(torch.randn(64, BANDS, FRAMES), torch.randn(64, 1, FRAMES * HOP) / 10)
    batches = itertools.chain.from_iterable(itertools.repeat(DataLoader(items, BATCH, shuffle=True)))
    rows = []
    for _ in range(WARM_UP + steps):
        began = time.perf_counter()
        mel, wave = (tensor.to(device) for tensor in next(batches))
        made = generator(mel)
        optimizers[1].zero_grad()
        scores = zip(critics(wave), critics(made.detach()), strict=True)
        torch.stack([(real - 1).square().mean() + fake.square().mean() for real, fake in scores]).sum().backward()
        optimizers[1].step()
        optimizers[0].zero_grad()
        scores = zip(critics(wave), critics(made), strict=True)
        torch.stack([(fake - 1).square().mean() + (real - fake).abs().mean() for real, fake in scores]).sum().backward()
        optimizers[0].step()
        rows.append((round(time.perf_counter() - began, 2), psutil.Process().memory_info().rss >> 20))
    print(json.dumps(rows[WARM_UP:]))


def main(steps: int) -> None:
    script = [sys.executable, __file__, str(steps)]
    plain = subprocess.run([*script, "cpu"], capture_output=True, text=True, check=True).stdout
    settings = Settings((*script, "cuda"), gpus=1, steps=2 * (WARM_UP + steps), probes=False)
    recorded = run_rehearsal(settings, lambda status: None, resume=False, end_epoch=False).first.last_output(1)
    medians = []
    for name, output in (("plain", plain), ("recorded", recorded)):
        seconds, megabytes = zip(*json.loads(output), strict=True)
        medians.append(statistics.median(seconds))
        print(f"{name:<9} seconds: {list(seconds)}  MB: {list(megabytes)}")
    print(f"A recorded step takes {medians[1] / medians[0]:.2f} times a plain one.")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        train(int(sys.argv[1]), sys.argv[2])
    else:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 6)
