"""Which share of the data this process reads."""

from typing import Any, NamedTuple

from audioref import _distributed
from audioref._arguments import check_int


class Share(NamedTuple):
    world_size: int
    rank: int


WHOLE = Share(world_size=1, rank=0)


class Ranks:
    """A world size and a rank as the user gave them. What was left out comes from the process group, at each use.

    Args:
        size_name: What errors call the world size.
    """

    def __init__(self, world_size: int | None, rank: int | None, size_name: str = "num_replicas") -> None:
        self.size_name = size_name
        self._world_size = None if world_size is None else check_int(size_name, world_size, minimum=1)
        self._rank = None if rank is None else check_int("rank", rank, minimum=0)
        self._group: Share | None = None
        self.share()

    @property
    def follows_group(self) -> bool:
        return self._world_size is None

    def share(self) -> Share:
        world_size, rank, group = self._world_size, self._rank, self._latest_group()
        if world_size == 1 and rank is None:
            return WHOLE
        if world_size is not None and rank is not None:
            return self._checked(world_size, rank)
        if group is None:
            if world_size is not None:
                raise ValueError(
                    f"{self.size_name}={world_size} needs rank= too, since there is no process group to take it "
                    "from. Leave out both to take them from a group that starts later"
                )
            return self._checked(1, rank or 0)
        if world_size not in (None, group.world_size) or rank not in (None, group.rank):
            given = f"{self.size_name}={world_size}" if rank is None else f"rank={rank}"
            raise ValueError(
                f"{given} was given alone, but this process is rank {group.rank} of {group.world_size}. "
                f"Give both {self.size_name}= and rank=, or neither; {self.size_name}=1 reads everything"
            )
        return group

    def check_saved(self, world_size: object) -> None:
        """Refuse a position that was counted among another number of ranks than the group has."""
        if self.follows_group and world_size != (own := self.share().world_size):
            raise ValueError(
                f"state was saved with num_replicas={world_size!r}, but there are {own} ranks here. Load it after "
                f"starting a process group of that size, or give {self.size_name}= and rank="
            )

    def __getstate__(self) -> dict[str, Any]:
        self._latest_group()
        return vars(self)

    def _checked(self, world_size: int, rank: int) -> Share:
        if rank >= world_size:
            raise ValueError(f"rank must be below {self.size_name}={world_size}, got {rank}")
        return Share(world_size, rank)

    def _latest_group(self) -> Share | None:
        """It is remembered for a spawned worker, which is in no group, and for a state saved after the group's end."""
        if _distributed.in_group():
            self._group = Share(_distributed.world_size(), _distributed.rank())
        return self._group
