"""Task heads beside a trunk, with averages, a trainer that reads a whole pass ahead, and validation over a list.

It is sound, but for the slips that its arguments name.
"""

import copy
import sys

import torch
from torch import nn

from audioref import build_dataloader

SLIPS = set(sys.argv[1:])

trunk = nn.Sequential(nn.Linear(256, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))
heads, critic = [nn.Linear(8, 2), nn.Linear(8, 3)], nn.Linear(8, 1)
trunk_optimizer, critic_optimizer, *head_optimizers = (
    torch.optim.SGD(each.parameters(), 0.1) for each in (trunk, critic, *heads)
)
ema, late_ema, initial = (copy.deepcopy(trunk).requires_grad_(False) for _ in range(3))
loader = build_dataloader(list(torch.randn(48, 256)), batch_size=4, collate_fn=torch.stack)
held_out = torch.randn(2, 4, 256)


@torch.no_grad()
def blend(average, model, share):
    for old, new in zip(average.parameters(), model.parameters(), strict=True):
        blended = old * (1 - share) + new * share
        if "average_dropped" not in SLIPS:
            old.copy_(blended)


@torch.no_grad()
def validate():
    trunk.train("validation_trains" in SLIPS)
    for x in held_out:
        print(trunk(x).mean())
    trunk.train()


for epoch in range(100):
    for x in list(loader):
        trunk_optimizer.zero_grad()
        critic_optimizer.zero_grad()
        with torch.set_grad_enabled("not_detached" in SLIPS):
            made = trunk(x)
        critic(made).square().mean().backward()
        critic_optimizer.step()
        (critic(trunk(x)) - 1).square().mean().backward()
        for head, optimizer in zip(heads, head_optimizers, strict=True):
            optimizer.zero_grad()
            head(trunk(x)).square().mean().backward()
            optimizer.step()
        trunk_optimizer.step()
        blend(ema, trunk, 0.01)
        trunk[0].weight.data.mul_(0.999).add_(initial[0].weight * 0.001)
        if epoch > 50:
            blend(late_ema, trunk, 0.01)
    validate()
