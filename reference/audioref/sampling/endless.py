"""A stream of indices that never ends, for training that counts steps and not epochs."""

import base64
import itertools
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch

from audioref._arguments import check_int
from audioref._seeding import derive_seed
from audioref._state import check_saved_int
from audioref.sampling.base import ResumableSampler, dataset_size
from audioref.sampling.ranks import Share

__all__ = ["EndlessDistributedSampler"]

# Python ints cost five times as much as a tensor's, so a pass is converted a piece at a time.
_PIECE = 4096


class EndlessDistributedSampler(ResumableSampler[int]):
    """Successive shuffles of the dataset as one stream, of which rank r takes positions r, r+W, r+2W….

    The shuffles are ``torch.randperm`` draws from one generator seeded with ``seed``. ``set_epoch`` is optional:
    each epoch above 0 has a stream of its own.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of ranks, W; by default the process group's when reading begins, else 1.
        rank: This process's rank; by default the process group's when reading begins, else 0.
        shuffle: False repeats 0…n−1.
        seed: The same on every rank.
        passes: End after this many passes, cut to a multiple of W. Only then has the sampler a length.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        passes: int | None = None,
    ) -> None:
        super().__init__(num_replicas, rank, shuffle, seed)
        self.size = dataset_size(dataset)
        self.passes = None if passes is None else check_int("passes", passes, minimum=1)
        self._rewind()

    def __bool__(self) -> bool:
        return True

    def state_dict(self) -> dict[str, Any]:
        """Also holds the generator as it was before the current pass, so that resuming replays nothing."""
        generator = base64.b64encode(self._generator_state).decode()
        return {**super().state_dict(), "pass": self._pass, "generator": generator}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        _, _, position = self._checked_place(state, "pass", "generator")
        # The pass is that of the saving rank's last index, which lies among the stream's last W.
        read = position * self.num_replicas
        earliest, latest = max(0, read - self.num_replicas) // self.size, max(0, read - 1) // self.size
        pass_index = check_saved_int("state['pass']", state["pass"], earliest, latest)
        try:
            generator_state = base64.b64decode(state["generator"], validate=True)
            _restored_generator(generator_state)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"state['generator'] is damaged: {error}") from None
        super().load_state_dict(state)
        if self._resuming:
            self._pass, self._generator_state = pass_index, generator_state

    def _rewind(self) -> None:
        super()._rewind()
        seed = derive_seed(self.seed, self.epoch) if self.epoch else self.seed
        self._pass, self._generator_state = 0, _saved(torch.Generator().manual_seed(seed))

    def _items_from(self, seed: int, share: Share, position: int) -> Iterator[int]:
        generator = _restored_generator(self._generator_state)
        stream = self._stream(generator, self._pass, share.rank + position * share.world_size, share.world_size)
        length = self._length_of(seed, self.epoch, share)
        return stream if length is None else itertools.islice(stream, length - position)

    def _stream(self, generator: torch.Generator, first_pass: int, start: int, stride: int) -> Iterator[int]:
        for pass_index in itertools.count(first_pass):
            before = _saved(generator)
            if self.shuffle:
                order = torch.randperm(self.size, generator=generator, device="cpu")
            else:
                order = torch.arange(self.size, device="cpu")
            share = order[start - pass_index * self.size :: stride]
            start += len(share) * stride
            for piece in share.split(_PIECE):
                for index in piece.tolist():
                    self._pass, self._generator_state = pass_index, before
                    yield index

    def _length_of(self, seed: int, epoch: int, share: Share) -> int | None:
        return None if self.passes is None else self.size * self.passes // share.world_size

    def _settings(self) -> dict[str, Any]:
        # ``passes`` is left out, so that a finished run can be extended.
        return {**super()._settings(), "size": self.size}


def _saved(generator: torch.Generator) -> bytes:
    return generator.get_state().numpy().tobytes()


def _restored_generator(state: bytes) -> torch.Generator:
    generator = torch.Generator()
    generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    return generator
