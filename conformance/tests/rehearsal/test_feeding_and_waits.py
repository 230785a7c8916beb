import re

import pytest

from audioref_conformance.engine.feeding import Split
from audioref_conformance.kinds.run.feeding import _verdict

SCRIPT = """
    import sys, time, torch
    from torch import nn
    from torch.utils.data import DataLoader

    table = open("table.bin", "rb", buffering=0)

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 100
        def __getitem__(self, index):
            time.sleep(0.02)
            return torch.tensor([[table.read(1)[0] % 3.0]])

    class Quantizer(nn.Module):
        def __init__(self):
            super().__init__()
            self.codebook = nn.Parameter(torch.arange(8.0)[:, None])
        def forward(self, x):
            indices = torch.cdist(x, self.codebook[None]).argmin(-1)
            return self.codebook[indices], indices

    vq = Quantizer().cuda()
    optimizer = torch.optim.SGD(vq.parameters(), 1e-3)
    for epoch in range(3):
        for x in DataLoader(Slow(), 2):
            assert table.tell() <= 10, "the timing has moved the script's place in its file"
            x = x.cuda()
            loss = (vq(x)[0] - x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item(), loss.item())
        vq.eval()
        for x in DataLoader(torch.full((2, 1, 1), 7.0), 2):
            print(vq(x.cuda())[1].tolist())
        vq.train()
        table.seek(0)
"""


def test_the_summary_has_the_waits_the_codes_and_the_loaders_time(rehearse, project):
    (project / "table.bin").write_bytes(bytes(range(256)))
    report = rehearse(SCRIPT, gpus=1, steps=7, step_ms=10, only="run.finite")
    assert report
    *_, codes, waits, starving = report.seen.sentences
    assert codes == "The codebook `vq` used 3 of its 8 codes, for 14 training vectors on rank 0."
    assert [line.strip() for line in waits.splitlines()] == [
        "In a usual update, the host waits for the GPU 3 times:",
        "2 for .item() at train.py:33",
        "1 for a blocking copy from the CPU at train.py:28",
    ]
    # Each batch sleeps for 40 ms, and no load makes that less.
    assert starving.startswith("The GPU will starve: the loader of Slow made at train.py:26 needs ")
    assert int(re.search(r"needs (\d+) workers for a 10 ms step", starving)[1]) >= 4
    assert "of it asleep or waiting for I/O. It has none" in starving


@pytest.mark.parametrize(
    ("workers", "main_ms", "worker_ms", "start", "end"),
    [
        (2, 0, 300, "The GPU will starve: it needs 3 workers", "It has 2, so each step waits about 50 ms."),
        (4, 0, 300, "The GPU won't starve, given a core for each worker", "It has 4."),
        (0, 0, 30, "The GPU will starve: it needs 1 worker for", "It has none, so each step waits about 30 ms."),
        (0, 1, 2, "The GPU won't starve", "adds only 3 ms to a 100 ms step."),
        (8, 150, 10, "The GPU will starve", "the main process itself spends 150 ms on each batch."),
    ],
)
def test_the_verdict_counts_the_scripts_own_workers(workers, main_ms, worker_ms, start, end):
    verdict = _verdict("it", workers, Split(main_ms / 1000, worker_ms / 1000, 0), 0.1)
    assert verdict.startswith(start)
    assert verdict.endswith(end)
