"""What the reference promises on several ranks, beyond what the suite asks of every quantiser."""

import multiprocessing
import os
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from audioref import VQ, ResidualVQ, VectorQuantizer

COUNTS = [0, 3, 40]
QUANTIZERS = {
    "VQ": lambda seed: VQ(4, 8, max_age=0, seed=seed),
    "VQ first": lambda seed: VQ(4, 64, init_mode="first", max_age=0, seed=seed),
    "VectorQuantizer": lambda seed: VectorQuantizer(4, 8, max_age=0, seed=seed),
    "ResidualVQ": lambda seed: ResidualVQ(4, 8, 3, dropout=1, max_age=0, seed=seed),
}


def train(model, rank):
    for step in range(6):
        x = torch.randn(COUNTS[rank], 4, generator=torch.Generator().manual_seed(10 * step + rank)) + 5 * step
        yield model(x)


def run_rank(folder, rank):
    store = dist.FileStore(f"{folder}/rendezvous", len(COUNTS))
    dist.init_process_group("gloo", store=store, rank=rank, world_size=len(COUNTS), timeout=timedelta(seconds=60))
    results = {}
    for name, make in QUANTIZERS.items():
        quantizer = make(seed=rank)
        list(train(quantizer, rank))
        results[name] = quantizer.state_dict()

    model = DistributedDataParallel(ResidualVQ(4, 8, 3, dropout=1, update="gradient"))
    for result in train(model, rank):
        result.loss.backward()
    results["gradients"] = [parameter.grad for parameter in model.parameters()]

    pooled = VQ(1, 5, init_mode="first")
    pooled(torch.tensor([[float(rank)], [7.0], [torch.nan]]))
    results["pooled"] = pooled.embedding.weight.detach().flatten()
    torch.save(results, f"{folder}/{rank}.pt")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the ranks are forked")
    folder = tmp_path_factory.mktemp("ranks")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, __file__, folder], env=environment, check=True, timeout=300)
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(len(COUNTS))]


@pytest.mark.parametrize("name", QUANTIZERS)
def test_state_is_bit_equal_despite_different_seeds_and_an_empty_rank(ranks, name):
    for other in ranks[1:]:
        torch.testing.assert_close(other[name], ranks[0][name], rtol=0, atol=0)
    # The last batch lies near 25, which only revival from other ranks' vectors can reach.
    assert max(value.max() for key, value in ranks[0][name].items() if key.endswith("weight")) > 15


def test_dropout_needs_no_search_for_unused_parameters(ranks):
    torch.testing.assert_close(ranks[0]["gradients"], ranks[2]["gradients"], rtol=0, atol=0)
    assert all(gradient.any() for gradient in ranks[0]["gradients"])


def test_draws_pool_all_ranks_different_finite_vectors(ranks):
    codes = ranks[1]["pooled"]
    assert sorted(codes[:4].tolist()) == [0, 1, 2, 7]
    assert codes[4] == VQ(1, 5).embedding.weight[4]


if __name__ == "__main__":
    import torch._dynamo  # DistributedDataParallel would import it in each rank.

    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=run_rank, args=(sys.argv[1], rank)) for rank in range(len(COUNTS))]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
