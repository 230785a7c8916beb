"""Accumulates each batch's mean over its tokens, which is its one fault."""

import sys

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(gradient_accumulation_steps=2)
torch.manual_seed(0)
labels = torch.randint(5, (64, 20)).masked_fill(torch.arange(20) > torch.randint(20, (64, 1)), -100)
loader = DataLoader(TensorDataset(torch.randn(64, 20, 4), labels), 2, shuffle=True)
model = torch.nn.Linear(4, 5)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
if len(sys.argv) > 2:
    accelerator.load_state(sys.argv[2])
for epoch in range(20):
    for x, y in loader:
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten()))
            optimizer.step()
            optimizer.zero_grad()
    accelerator.save_state(f"{sys.argv[1]}/epoch-{epoch}")
