"""One process, with slips of the loop that public bug reports tell of. None of them hides another."""

import itertools

import torch
from torch import nn
from torch.utils.data import DataLoader

model, critic = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1)), nn.Linear(8, 1)
optimizer, critic_optimizer = torch.optim.SGD(model.parameters(), 0.01), torch.optim.SGD(critic.parameters(), 0.01)
loader = DataLoader(torch.randn(48, 8), 4, shuffle=True)
noises = itertools.cycle(DataLoader(torch.randn(48, 8), 4, shuffle=True))
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs=10, steps_per_epoch=len(loader))
for _ in range(10):
    for number, x in enumerate(loader):
        optimizer.zero_grad()
        made = model(x + next(noises))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        made.square().mean().backward()
        if number % 2:
            optimizer.step()
        critic_optimizer.zero_grad()
        critic(made.detach()).mean().backward()
    schedule.step()
    with torch.no_grad():
        print("a sample", model.eval()(torch.ones(1, 8)))
