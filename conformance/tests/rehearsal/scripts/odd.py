"""Does the odd things that sound scripts do, under torchrun. Prints a digest of its weights at each update."""

import copy
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

dist.init_process_group("nccl")
rank, out = dist.get_rank(), Path(sys.argv[1])
torch.cuda.set_device(rank)


class OwnShard(Dataset):
    """Each rank has files of its own, which the dataset shuffles."""

    def __init__(self, seeds):
        self.all = self.names = [f"clip-{seed}" for seed in seeds]

    def shuffle(self, epoch):
        self.names = [self.all[n] for n in torch.randperm(len(self), generator=torch.Generator().manual_seed(epoch))]

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return torch.randn(1, 512, generator=torch.Generator().manual_seed(int(self.names[index][5:])))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(1, 4, 8, 8), nn.BatchNorm1d(4)).requires_grad_(False)
        self.layers = nn.ModuleList(nn.Conv1d(4, 4, 3, padding=1) for _ in range(3))
        self.norm, self.head, self.unused_head = nn.BatchNorm1d(4), nn.ConvTranspose1d(4, 1, 8, 8), nn.Linear(4, 4)

    def train(self, mode=True):
        super().train(mode)
        self.front.eval()
        return self

    def forward(self, wave, dropped=None):
        x = F.dropout(self.front(wave), 0.1, training=True)
        for number, layer in enumerate(self.layers):
            if number != dropped:
                x = x + checkpoint(layer, x, use_reentrant=False)
        return self.head(self.norm(x))


torch.manual_seed(0)
model, critic = Model().cuda().train(), nn.utils.spectral_norm(nn.Conv1d(1, 2, 9, 4)).cuda()
late_critic = nn.Conv1d(1, 3, 5).cuda()
wrapped = DistributedDataParallel(model, [rank], find_unused_parameters=True)
optimizer = ZeroRedundancyOptimizer([p for p in model.parameters() if p.requires_grad], torch.optim.Adam, lr=1e-2)
critic_optimizer, late_optimizer = (torch.optim.SGD(each.parameters(), 1e-2, 0.9) for each in (critic, late_critic))
late_schedule = torch.optim.lr_scheduler.StepLR(late_optimizer, 1)
parts, first_epoch, best = {"model": model, "critic": critic, "critic_optimizer": critic_optimizer}, 0, None
if len(sys.argv) > 2:
    first_epoch, states = torch.load(sys.argv[2], map_location="cpu")
    for name, part in (parts | {"optimizer": optimizer}).items():
        part.load_state_dict(states[name])
torch.manual_seed(100 * first_epoch + rank)

data, update = OwnShard(range(rank, 80, 2)), 3 * first_epoch
for epoch in range(first_epoch, 4):
    data.shuffle(epoch)
    for number, wave in enumerate(DataLoader(data, 2)):
        made = wrapped(wave.cuda(), dropped=update % 3)
        (F.mse_loss(made, wave.cuda()) + 0.5 - 0.1 * critic(made).mean()).backward()
        if number % 2 == 0:
            continue
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + update)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        if update % 2 == 0:
            critic_optimizer.zero_grad()
            real = wave.cuda().requires_grad_()
            (slope,) = torch.autograd.grad(critic(real).square().sum(), real, create_graph=True)
            (critic(made.detach()).mean() - critic(real).mean() + slope.square().mean()).backward()
            for parameter in critic.parameters():
                dist.all_reduce(parameter.grad)
            critic_optimizer.step()
        update += 1
        if rank == 0:
            print("weights", update, sum(p.double().sum().item() for p in model.parameters()))
    optimizer.consolidate_state_dict(0)
    if rank == 0:
        with torch.inference_mode():
            model.eval()
            score = sum(critic(model(wave.cuda())).mean() for wave in DataLoader(OwnShard(range(100, 104)), 2))
            model.train()
        best = copy.deepcopy(model)
        states = {name: part.state_dict() for name, part in (parts | {"optimizer": optimizer}).items()}
        torch.save((epoch + 1, states), out / f"{epoch}.pt")
    dist.barrier()
