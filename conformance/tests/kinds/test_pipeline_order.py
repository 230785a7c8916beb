"""A frozen shuffle of shards is told from shards that are read in order, however alike the two look."""

import pytest

TARGET = """
import random
from torch.utils.data import DataLoader, IterableDataset
import audioref_conformance as ac
from audioref_conformance.kinds.data.file_items.plain import TRAITS, PlainDataset

class Stream(IterableDataset):
    def __init__(self, paths):
        self.items = PlainDataset(paths)

    def __iter__(self):
        indices = range(len(self.items))
        shards = [indices[first : first + 4] for first in indices[::4]]
        {arrange}
        order = [index for shard in shards for index in shard]
        places = sorted(indices, key=lambda place: place + 12 * random.random())
        return (self.items[order[place]] for place in places)

@ac.pipeline(sharded=False, **TRAITS)
def stream(paths, rank, world_size, batch_size, num_workers):
    return DataLoader(Stream(paths), batch_size)
"""


@pytest.mark.parametrize(
    ("arrange", "status"),
    [
        ("pass", "not_applicable"),
        ("shards.reverse()", "not_applicable"),
        # These seeds leave 13 shards with a correlation of 0.8 with their first order, and of -0.8.
        ("shards = random.Random(294).sample(shards, len(shards))", "fail"),
        ("shards = random.Random(142).sample(shards, len(shards))", "fail"),
    ],
)
def test_only_shards_in_order_excuse_correlated_epochs(arrange, status, tmp_path, verdicts):
    target = tmp_path / "target.py"
    target.write_text(TARGET.format(arrange=arrange))
    [result] = verdicts(target, ["pipeline.decorrelates"])["stream"]
    assert result.status == status
    assert ("only locally" if status == "not_applicable" else "predicts its place") in result.message
