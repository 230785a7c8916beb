import time
from pathlib import Path

import numpy as np
import pytest
import torch

import audioref_conformance as ac
from audioref_benchmarks.feeding.contents import contents
from audioref_benchmarks.feeding.files import files_for
from audioref_benchmarks.feeding.loaders import Loader, pad_and_stack
from audioref_benchmarks.feeding.reading import read
from audioref_conformance.engine.feeding import Costs, advise, split_work

MS = 1e-3


@pytest.mark.parametrize(
    ("alone", "with_workers", "needed", "words"),
    [
        ((40, 0, 0), (1, 0, 41), 5, "estimate, as this machine has only 2 cores"),
        ((1, 80, 0), (1, 0, 2), 9, "80 ms of it asleep or waiting for I/O"),
        ((42, 0, 0), (30, 0, 12), None, "no number of workers is enough: the main process itself spends 30"),
        ((2, 30, 0), (1, 30, 2), None, "no number of workers is enough"),
        ((4, 0, 0), (1, 0, 4), 1, "needs 1 worker for a 10 ms step"),
        ((1, 14, 14), (1, 0, 15), 2, "a batch came only every 13"),
    ],
)
def test_workers_follow_from_where_the_time_is_spent(alone, with_workers, needed, words):
    split = split_work(*(Costs(*(MS * each for each in costs)) for costs in (alone, with_workers)))
    answer = advise(split, 10 * MS, 2, {1: 4 * MS, 2: 13 * MS})
    assert answer[0] == needed
    assert words in answer[1]


def test_a_stall_between_epochs_is_kept_out_of_the_steady_rate(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def epoch(number):
        now[0] += 0.5
        for batch in range(10):
            now[0] += 0.05
            yield batch

    reading = read(Loader(epoch, 0), 3, lambda: None)
    assert (reading.starts[0], reading.stall, *reading.rounds()) == pytest.approx((0.55, 0.5, 0.05))


def test_padding_is_told_from_audio_in_items_and_in_batches():
    items = [{"name": "a", "mel": torch.rand(80, n // 10), "wave": torch.randn(n)} for n in (8000, 16000)]
    traits = ac.pipeline.traits_class(sample_rate=8000)
    assert contents([items], traits, collated=False) == pytest.approx((3, 0.25), abs=1e-3)
    assert contents([pad_and_stack([*items, None])], traits, collated=True) == pytest.approx((3, 0.25), abs=1e-3)
    assert contents([{"mel": torch.rand(2, 80, 2000)}], traits, collated=True) is None


def test_features_with_lengths_give_the_audio_seconds():
    traits = ac.pipeline.traits_class(sample_rate=8000, features=0, hop_length=80, lengths=1)
    assert contents([(np.ones((2, 40, 200)), np.array([200, 100]))], traits, collated=True) == (3, 0.25)


def test_rows_say_whose_files_they_read(tmp_path):
    for name in ("a/x.wav", "b/x.wav"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(b"RIFF")
    own, given = (ac.dataset(adapter, sample_rate=8000) for adapter in (lambda paths: [], lambda paths: lambda: paths))
    assert files_for(own, tmp_path, 4).origin == "its own corpus"
    files = files_for(given, tmp_path, 4)
    assert files.origin == f"2 recordings of {tmp_path.name}"
    assert [Path(path).resolve().parent.name for path in files.paths] == ["a", "b", "a", "b"]
    assert len({Path(path).parent for path in files.paths}) == 1
