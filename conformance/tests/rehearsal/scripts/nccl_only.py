"""Uses what NCCL and CUDA have, and gloo and the CPU lack. It asserts the right values, and then takes a step."""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn


def main(rank, store):
    dist.init_process_group("nccl", store, rank=rank, world_size=2)
    torch.cuda.set_device(rank)
    torch.manual_seed(0)
    whole, plain = torch.randn(4, 3, 5, requires_grad=True), nn.BatchNorm1d(3)
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)).cuda()
    share = whole.detach().chunk(2)[rank].cuda().requires_grad_()
    plain(whole).pow(3).sum().backward()
    synced(share).pow(3).sum().backward()
    torch.testing.assert_close(share.grad.cpu(), whole.grad.chunk(2)[rank], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(synced.running_var.cpu(), plain.running_var)

    count, gathered = torch.tensor(3 + 2 * rank).cuda(), torch.empty(4).cuda()
    dist.all_reduce(count, dist.ReduceOp.AVG)
    dist.all_gather_into_tensor(gathered, torch.full((1, 2), float(rank)).cuda())
    assert (count.item(), gathered.tolist()) == (4, [0, 0, 1, 1])

    began, ended = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    began.record()
    torch.optim.SGD(synced.parameters(), 0.1).step()
    ended.record()
    assert began.elapsed_time(ended) > 0
    dist.barrier()
    torch.cuda.CUDAGraph()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (f"file://{sys.argv[1]}/store",), 2, start_method="fork")
