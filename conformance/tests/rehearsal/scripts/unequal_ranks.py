"""Two ranks that differ by design: in their shares, between averagings, and in their part of the classes.

It is sound, but for the slips that its arguments name.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

SLIPS = set(sys.argv[1:])


class Classes(nn.Module):
    """Each rank scores every rank's items against its own classes."""

    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(6, 8))

    def forward(self, embeddings):
        if "head_sees_own_items" not in SLIPS:
            gathered = [torch.empty_like(embeddings) for _ in range(2)]
            dist.all_gather(gathered, embeddings.detach())
            gathered[dist.get_rank()] = embeddings
            embeddings = torch.cat(gathered)
        scores = F.linear(F.normalize(embeddings), F.normalize(self.centres))
        return (scores - dist.get_rank()).square().mean()


def any_has_run_out(batch):
    dist.all_reduce(flag := torch.tensor(int(batch is None)))
    return bool(flag)


def train(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    trunk, classes, local = nn.parallel.DistributedDataParallel(nn.Linear(8, 8)), Classes(), nn.Linear(8, 2)
    optimizer = torch.optim.SGD([*trunk.parameters(), *classes.parameters(), *local.parameters()], 0.1)
    torch.manual_seed(rank)
    loader, step = DataLoader(torch.randn(28 + 8 * rank, 8), 4, shuffle=True), 0
    while True:
        batches = iter(loader)
        while not any_has_run_out(x := next(batches, None)):
            optimizer.zero_grad()
            (classes(trunk(x)) + local(x).square().mean()).backward()
            optimizer.step()
            step += 1
            for parameter in local.parameters() if step % 3 == 0 else ():
                if "copies_rank_0" in SLIPS:
                    dist.broadcast(parameter.data, 0)
                else:
                    dist.all_reduce(parameter.data.div_(2))


torch.optim.SGD([torch.zeros(1)])  # It imports much, which the forked ranks then share.
torch.multiprocessing.start_processes(train, (f"{os.environ['TMPDIR']}/store-{os.getpid()}",), 2, start_method="fork")
