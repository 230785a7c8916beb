"""Train a tiny denoiser on made-up tones. It has one bug, which docs/tutorial.md finds.

torchrun --standalone --nproc-per-node 2 train_denoiser.py FOLDER
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

checkpoint, gpu = Path(sys.argv[1], "last.pt"), int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
dist.init_process_group("nccl")

tones = torch.sin(torch.linspace(0.01, 0.5, 200)[:, None, None] * torch.arange(1024))
sampler = DistributedSampler(tones)
loader = DataLoader(tones, batch_size=4, sampler=sampler)

layers = nn.Sequential(nn.Conv1d(1, 8, 9, padding=4), nn.GELU(), nn.Conv1d(8, 1, 9, padding=4))
model = nn.parallel.DistributedDataParallel(layers.cuda(), [gpu])
optimizer = torch.optim.Adam(model.parameters(), 1e-3)

first_epoch = 0
if checkpoint.exists():
    first_epoch, weights, moments = torch.load(checkpoint, map_location="cpu")
    model.load_state_dict(weights)

for epoch in range(first_epoch, 100):
    sampler.set_epoch(epoch)
    for clean in loader:
        clean = clean.cuda()
        loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if dist.get_rank() == 0:
        torch.save((epoch + 1, model.state_dict(), optimizer.state_dict()), checkpoint)
dist.destroy_process_group()
