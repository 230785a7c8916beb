"""A sound script with several loaders and no epochs. It forks its ranks, and resumes by itself."""

import copy
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler

LAST = Path(sys.argv[1], "last.pt")


class Clips(Dataset):
    def __init__(self, numbers):
        self.names = [f"{number}.wav" for number in numbers]

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return torch.randn(8, generator=torch.Generator().manual_seed(int(self.names[index][:-4])))


class AnyClip(Clips):
    def __getitem__(self, index):
        index = int(torch.randint(len(self), ()))
        return super().__getitem__(index)


class Prenet(nn.Linear):
    def forward(self, x):
        return F.dropout(super().forward(x), 0.1)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.prenet, self.norm, self.always_drops = Prenet(8, 8), nn.BatchNorm1d(8), True
        self.floor = nn.Parameter(torch.tensor(-torch.inf), requires_grad=False)

    def forward(self, x):
        x = self.norm(self.prenet(x)).maximum(self.floor)
        return F.dropout(x, 0.1, training=self.training or self.always_drops)


class HoldThenDecay(torch.optim.lr_scheduler.LRScheduler):
    calls = 0

    def step(self):
        self.calls += 1
        if self.calls > 1000:
            self.optimizer.param_groups[0]["lr"] *= 0.999


def forever(loader):
    while True:
        yield from loader


def average_and_step(optimizer):
    for parameter in optimizer.param_groups[0]["params"]:
        if parameter.grad is not None:
            dist.all_reduce(parameter.grad)
    optimizer.step()


def train(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    generator, critic, late_critic = Generator(), nn.Linear(8, 1), nn.Linear(8, 2)
    teacher = copy.deepcopy(generator).requires_grad_(False)
    generator(torch.randn(2, 8))
    optimizer, critic_optimizer, late_optimizer = (
        torch.optim.SGD(each.parameters(), 0.01, 0.9) for each in (generator, critic, late_critic)
    )
    jittered = generator.prenet.weight.detach() + 1e-3 * (1 + LAST.exists())
    print("close to a weight and not restored, yet no average:", jittered.norm())
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    hold = HoldThenDecay(critic_optimizer)
    parts, first = [generator, critic, optimizer, critic_optimizer, decay, hold], 0
    if LAST.exists():
        first, states = torch.load(LAST)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    torch.manual_seed(2 * first + rank)

    sources = forever(DataLoader(Clips(range(100 * rank, 100 * rank + 40 + 8 * rank)), 4, shuffle=True))
    reals = forever(DataLoader(AnyClip(range(200, 240)), 4))
    others = Clips(range(1000, 3000))
    extras = forever(DataLoader(others, 4, sampler=RandomSampler(others, replacement=True, num_samples=200)))
    unlabelled = forever(DataLoader(Clips(range(300 + rank, 380, 2)), 4, shuffle=True))
    validation = DataLoader(Clips(range(400, 440)), 4)
    for step in range(first, 100_000):
        targets = teacher(next(unlabelled))
        made = generator(next(sources))
        real, extra = next(reals), next(extras)
        if step % 4 == 1:
            with torch.no_grad():
                print(generator.eval()(next(iter(validation))).mean())
            generator.train()

        critic_optimizer.zero_grad()
        (critic(made) - critic(real) + critic(extra).square()).mean().backward(retain_graph=True)
        average_and_step(critic_optimizer)
        hold.step()

        optimizer.zero_grad()
        (0 * late_critic(made).mean() - critic(made).mean()).backward(retain_graph=True)
        F.mse_loss(made, targets).backward()
        average_and_step(optimizer)
        print("norm", nn.utils.clip_grad_norm_(generator.parameters(), 1e9))

        late_optimizer.zero_grad()
        if step >= 50_000:
            late_critic(made.detach()).mean().backward()
        average_and_step(late_optimizer)
        if step % 1000 == 999:
            decay.step()
        if step % 4 == 3:
            torch.optim.swa_utils.update_bn(DataLoader(others, 4), teacher)
        if step % 4 == 3 and rank == 0:
            torch.save((step + 1, [part.state_dict() for part in parts]), LAST)


torch.optim.SGD([torch.zeros(1)])  # It imports much, which the forked ranks then share.
torch.multiprocessing.start_processes(train, (f"{os.environ['TMPDIR']}/store-{os.getpid()}",), 2, start_method="fork")
