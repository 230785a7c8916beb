"""What a rehearsal recorded, arranged for judging: launches, their ranks, and each rank's passes over its loaders."""

import functools
import itertools
import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from audioref_conformance.engine.errors import CheckError
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.settings import Orders, Settings, Workspace

EventT = TypeVar("EventT", bound=e.Event)


@dataclass(eq=False)
class Pass:
    """One pass over a loader.

    Attributes:
        trained: How many of its batches a backward pass followed.
        work: The calls and draws that followed its other batches.
        loads: What each of its workers loaded, or else the rank itself.
        feeds_each_update: Whether it is read alongside training, as a second source or by a thread.
    """

    began: e.PassBegan
    fetches: list[e.Fetched] = field(default_factory=list)
    order: e.Order | None = None
    ended: e.PassEnded | None = None
    trained: int = 0
    work: list[e.Called | e.Noise] = field(default_factory=list)
    loads: list[list[e.Loaded]] = field(default_factory=list)
    feeds_each_update: bool = False

    @property
    def loader(self) -> e.LoaderFacts:
        return self.began.loader

    @property
    def length(self) -> int | None:
        """The batches that it has when it isn't cut, if that is known."""
        if self.order and self.order.whole:
            return len(self.order.batches)
        return self.loader.batches or (len(self.fetches) if self.ended else None)

    @property
    def is_cut(self) -> bool:
        return self.ended is not None and len(self.fetches) < (self.length or 0)

    @property
    def is_endless(self) -> bool:
        """Whether the script starts it again by itself, so that its end is not that of an epoch."""
        return self.began.is_restart or (self.ended is not None and self.ended.is_replayed)

    @property
    def is_training(self) -> bool:
        # A launch may stop with a batch or two in hand, and a trainer may train on a batch after validation's last.
        is_trained_on = self.trained > 0 and (2 * self.trained > len(self.fetches) or not self.work)
        return is_trained_on or self.feeds_each_update


@dataclass(eq=False)
class Process:
    pid: int
    events: list[e.Event]
    launch: "Launch"

    def of(self, kind: type[EventT]) -> list[EventT]:
        """Its events of one type. Raises ``CheckError`` if the recorder failed where it makes them."""
        for failure in self._by_type[e.RecorderFailed]:
            if kind.__name__ in failure.spoiled:
                raise CheckError(f"this is a bug in audioref, not in the script: its recorder raised {failure.cause}")
        return self._by_type[kind]

    def has(self, kind: type[e.Event]) -> bool:
        return bool(self._by_type[kind])

    @functools.cached_property
    def _by_type(self) -> defaultdict[type, list]:
        by_type = defaultdict(list)
        for event in self.events:
            by_type[type(event)].append(event)
        return by_type

    @property
    def rank(self) -> int:
        return next((joined.rank for joined in self._by_type[e.Joined]), 0)

    @property
    def updates(self) -> int:
        return max((event.update for event in self.events[-1:]), default=0)

    @functools.cached_property
    def passes(self) -> list[Pass]:
        passes = {began.number: Pass(began) for began in self.of(e.PassBegan)}
        in_hand: list[Pass] = []  # The passes of the batches that the script is working on.
        work: list[e.Called | e.Noise] = []
        for event in self.events:
            ends_own_pass = isinstance(event, e.PassEnded) and passes[event.number] in in_hand
            if work and (ends_own_pass or isinstance(event, e.Fetched | e.Saved)):
                in_hand[-1].work += work
                in_hand, work = [], []
            # A trainer reads ahead, so a pass may end before its batches are used.
            is_mixed = len(set(in_hand)) > 1 or any(each.ended and not each.trained for each in in_hand)
            trains = isinstance(event, e.Called) and event.differentiable and is_mixed
            if trains and (end := max((n + 1 for n, each in enumerate(work) if self.evaluates(each)), default=0)):
                # A validation was broken off, between the fetching of a training batch and its use.
                in_hand.pop().work.extend(work[:end])
                del work[:end]
            if isinstance(event, e.Fetched):
                # What an ended pass gave, with no use made of it before the next, was for something else.
                in_hand = [each for each in in_hand if each.trained or not each.ended]
                passes[event.number].fetches.append(event)
                in_hand.append(passes[event.number])
            elif isinstance(event, e.Called | e.Noise) and in_hand:
                work.append(event)
            elif isinstance(event, e.Backward):
                for each in in_hand:
                    each.trained += 1
                in_hand, work = [], []
            elif isinstance(event, e.Order):
                passes[event.number].order = event
            elif isinstance(event, e.PassEnded):
                passes[event.number].ended = event
        for each in passes.values():
            each.feeds_each_update = self._feeds_each_update(each)
        self._find_loads(passes)
        return list(passes.values())

    @functools.cached_property
    def _seen_training(self) -> set[str]:
        calls = [call for call in self.of(e.Called) if call.training and call.differentiable]
        return {call.module for call in calls} | {name for call in calls for name, on in call.modes.items() if on}

    def evaluates(self, event: e.Event) -> bool:
        """Whether it is a call, in evaluation mode and with no gradient, of something that otherwise trains."""
        if not isinstance(event, e.Called) or event.training or event.differentiable:
            return False
        return not self._seen_training.isdisjoint([event.module, *event.modes])

    def _feeds_each_update(self, this_pass: Pass) -> bool:
        fetches = this_pass.fetches
        if not this_pass.work or any(map(self.evaluates, this_pass.work)):
            return False
        skips_updates = any(late.update - early.update > 1 for early, late in itertools.pairwise(fetches))
        return not skips_updates and any(fetches[0].time < b.time < fetches[-1].time for b in self.of(e.Backward))

    def _find_loads(self, passes: dict[int, Pass]) -> None:
        workers = {event.number: event.pids for event in self.of(e.Workers)}
        both = [event for event in self.events if isinstance(event, e.Loaded | e.Fetched)]
        loaded_before = {id(later): load for load, later in itertools.pairwise(both)}
        for number, each in passes.items():
            later = [
                other.began.time for n, other in passes.items() if n > number and workers.get(n) == workers.get(number)
            ]
            if number in workers:
                times = each.began.time, min(later, default=float("inf"))
                each.loads = [self.launch.loaded_by(pid, *times) for pid in workers[number]]
            else:
                each.loads = [
                    [load for fetch in each.fetches if isinstance(load := loaded_before.get(id(fetch)), e.Loaded)]
                ]

    @functools.cached_property
    def epochs(self) -> list[Pass]:
        return [each for each in self.passes if each.is_training]

    @functools.cached_property
    def streams(self) -> dict[tuple[str, str, int], list[Pass]]:
        """The epochs of each training loader, which a script may build anew for each."""
        streams: defaultdict[tuple[str, str, int], list[Pass]] = defaultdict(list)
        for place, epoch in enumerate(self.epochs):
            form = epoch.loader.line, epoch.loader.dataset
            alike = [each for each in self.epochs[:place] if (each.loader.line, each.loader.dataset) == form]
            still_read = sum(each.fetches[-1].time > epoch.began.time for each in alike)
            known = (key for key, earlier in streams.items() if earlier[-1].loader.number == epoch.loader.number)
            streams[next(known, (*form, still_read))].append(epoch)
        return dict(streams)

    @functools.cached_property
    def validations(self) -> list[Pass]:
        """Passes that the models work on without training, over a loader that they never train on."""
        trained = {each.loader.number for each in self.epochs}
        worked = [each for each in self.passes if each.work and each.loader.number not in trained]
        worked = [each for each in worked if not each.began.updates_norms]
        # What runs only before training is part of setting up, such as a pass to find a norm's statistics.
        again = {each.loader.number for each in worked if each.began.update}
        return [each for each in worked if each.loader.number in again]

    @functools.cached_property
    def training_work(self) -> list[e.Called | e.Noise]:
        """The calls and draws that follow no batch of a pass without training."""
        others = {id(event) for each in self.passes if not each.is_training for event in each.work}
        work: list[e.Called | e.Noise] = [*self.of(e.Called), *self.of(e.Noise)]
        return sorted((event for event in work if id(event) not in others), key=lambda event: event.time)

    @functools.cached_property
    def validations_by_hand(self) -> list[list[e.Called | e.Noise]]:
        """The work of each that has no loader.

        What comes before the first update, or in every one, is part of training whatever its name.
        """
        by_update: defaultdict[int, list[e.Called | e.Noise]] = defaultdict(list)
        drawn: list[e.Noise] = []  # A call is told after the draws inside it.
        for event in self.training_work:
            if isinstance(event, e.Noise):
                drawn.append(event)
                continue
            if event.validates and event.update:
                by_update[event.update] += [*(noise for noise in drawn if noise.update == event.update), event]
            drawn = []
        return [] if by_update.keys() >= set(range(1, self.updates)) else list(by_update.values())


@dataclass(frozen=True)
class Ending:
    """How a launch ended: we ``stopped`` it, or else it ``finished``, ``crashed`` or ``hung``, as ``cause`` says."""

    how: Literal["stopped", "finished", "crashed", "hung"]
    cause: str = ""


class Launch:
    """One run of the command."""

    def __init__(self, orders: Orders, events: dict[int, list[e.Event]], ending: Ending) -> None:
        self.orders, self.ending = orders, ending
        self.processes = {pid: Process(pid, each, self) for pid, each in events.items() if each}

    @functools.cached_property
    def ranks(self) -> list[Process]:
        """The processes that train, in the order of their ranks."""
        by_start = sorted(self.processes.values(), key=lambda process: process.events[0].time)
        working = [each for each in by_start if each.has(e.Backward) or each.has(e.Step) or each.has(e.Called)]
        joined = [each for each in by_start if each.has(e.Joined)]
        if not joined:
            return sorted(working, key=lambda each: not each.has(e.Step))[:1]
        by_rank = {each.rank: each for each in sorted(joined, key=lambda each: each.updates)}
        return [by_rank[rank] for rank in sorted(by_rank)]

    @property
    def updates(self) -> int:
        return max((rank.updates for rank in self.ranks), default=0)

    @property
    def allows_uneven_ranks(self) -> bool:
        """With torch's ``Join``; or, as WeNet does, with a barrier in each update that gives up on a missing rank."""
        barriers = sum(each.name == "monitored_barrier" for rank in self.ranks[:1] for each in rank.of(e.Collective))
        return bool(self.all_of(e.JoinsUnevenRanks)) or barriers >= self.updates > 1

    @property
    def got_to_its_checkpoint(self) -> bool:
        """For a resumed launch. Some formats are opened where we can't see it, so training counts too."""
        return any(process.has(e.Opened) or process.has(e.Backward) for process in self.processes.values())

    def loaded_by(self, pid: int, began: float, ended: float) -> list[e.Loaded]:
        loads = self.processes[pid].of(e.Loaded) if pid in self.processes else []
        return [load for load in loads if began <= load.time < ended]

    def all_of(self, kind: type[EventT]) -> list[tuple[Process, EventT]]:
        """In all its processes, earliest first."""
        found = [(process, event) for process in self.processes.values() for event in process.of(kind)]
        return sorted(found, key=lambda pair: pair[1].time)

    @property
    def crash(self) -> tuple[Process, e.Crashed] | None:
        """The first exception, if one ended the launch. The other ranks' and the launcher's follow from it."""
        if self.ending.how != "crashed":
            return None
        crashes = self.all_of(e.Crashed)
        lost_a_rank = ("Connection closed by peer", "Connection reset by peer")
        ranked = sorted(crashes, key=lambda c: (any(t in c[1].cause for t in lost_a_rank), c[0] not in self.ranks))
        return next(iter(ranked), None)

    @functools.cached_property
    def checkpoints(self) -> list["Checkpoint"]:
        moves = [move for _, move in self.all_of(e.Moved)]
        by_update: defaultdict[int, list[Save]] = defaultdict(list)
        for process, saved in self.all_of(e.Saved):
            by_update[saved.update].append(Save(process, saved, _path_after(saved, moves)))
        return [Checkpoint(update, saves) for update, saves in sorted(by_update.items())]

    def last_output(self, count: int = 20) -> str:
        text = self.orders.output.read_bytes()[-20_000:].decode(errors="replace")
        # A progress bar draws each of its states over the one before.
        shown = [line.rstrip("\r").rpartition("\r")[2][:300] for line in text.split("\n")]
        return "\n".join([line for line in shown if line.strip()][-count:])


@dataclass(frozen=True)
class Save:
    """``path`` is where the file ended up, after any renaming."""

    process: Process
    event: e.Saved
    path: str


@dataclass(frozen=True)
class Checkpoint:
    """All that was saved after one update."""

    update: int
    saves: list[Save]

    @property
    def path(self) -> str:
        """Its file; or its folder, if no one file holds both the weights and the optimiser."""
        whole = [save.path for save in self.saves if save.event.holds_parameters and save.event.holds_optimizer]
        paths = list(dict.fromkeys(save.path for save in self.saves))
        return whole[-1] if whole else os.path.commonpath(paths)


def _path_after(saved: e.Saved, moves: list[e.Moved]) -> str:
    path = saved.path
    for move in moves:
        if move.time >= saved.time and move.update == saved.update and f"{path}/".startswith(f"{move.source}/"):
            path = move.destination + path.removeprefix(move.source)
    return path


@dataclass(frozen=True)
class Rehearsal:
    """Its launches. ``resumed`` is None if no ``checkpoint`` was written, or the first launch went wrong.

    ``doubt`` says why a crash of the first may come from the shortened passes. ``uneven`` shows how an epoch ends,
    where the ranks have unequal shares that the first launch had cut to one length.
    """

    settings: Settings
    workspace: Workspace
    first: Launch
    resumed: Launch | None = None
    checkpoint: Checkpoint | None = None
    doubt: str = ""
    uneven: Launch | None = None
