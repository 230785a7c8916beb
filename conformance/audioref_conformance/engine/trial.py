"""What a requirement holds while it tests a subject."""

import contextlib
import pickle
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeVar

import cloudpickle
import hypothesis
import numpy as np
import torch

from audioref_conformance.engine.blame import Boundary
from audioref_conformance.engine.devices import check_devices, rank_device, simulated_gpus
from audioref_conformance.engine.errors import CheckError, NotApplicable, RankFault, Skipped, Violation
from audioref_conformance.engine.global_state import reset_global_state, unchanged_global_state
from audioref_conformance.engine.kind import Subject, TraitsT
from audioref_conformance.engine.options import Context, Options

T = TypeVar("T")


class Supervisor(Protocol):
    """The process that watches this one."""

    def announce(self, example: str) -> None:
        """Say what is about to run, in case it never returns. This restarts the clock."""

    def ask(self, *request: Any) -> Any:
        """Have it run a pickled call in other processes, and wait for the answer."""


class Trial(Generic[TraitsT]):
    """One subject under one run's options.

    Attributes:
        traits: The subject's traits, as an instance of its kind's ``Traits`` class.
        device: Where to put the tensors that the subject is given.
        seed: The run's seed.
        profile: ``quick``, ``default`` or ``thorough``.
        audio: The folder of the user's recordings, if one was given.
        rank: Inside ``on_ranks``, this process's rank; else 0.
        world_size: Inside ``on_ranks``, the number of ranks; else 1.
        example: The current input, in words.
        against: Under ``audioref diff --against``, the name of the subject that this one is compared with.
    """

    def __init__(
        self,
        subject: Subject,
        options: Options,
        supervisor: Supervisor,
        context: Context | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.subject, self.options, self._supervisor = subject, options, supervisor
        self.context = context or Context()
        self.traits: TraitsT = subject.kind.traits_class(**{**subject.traits, **self.context.assumed})
        self.device = rank_device(options, rank, world_size)
        self.seed, self.profile, self.audio = options.seed, options.profile, options.audio
        self.rank, self.world_size = rank, world_size
        self.example = ""
        self.remarks: dict[str, None] = {}
        self.boundary = Boundary()
        self.against = ""
        self.has_simulated = False

    def call(self, *args: Any) -> Any:
        """Call the adapter. What it raises is the subject's, and so is what the things that it returns raise."""
        with unchanged_global_state():
            returned = self.boundary.call(self.subject.adapter, args, {})
        self.boundary.gave_none = returned is None
        return returned

    def enter(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call something else of the subject's, such as a built-in that it returned. What that raises is its own."""
        return self.boundary.call(function, args, kwargs)

    def assuming(self, **traits: Any) -> "Trial[TraitsT]":
        """This trial as if the subject had declared other traits."""
        context = replace(self.context, assumed={**self.context.assumed, **traits})
        other: Trial[TraitsT] = Trial(self.subject, self.options, self._supervisor, context, self.rank, self.world_size)
        other.boundary = self.boundary
        return other

    def reaches_edge(self, name: str) -> None:
        """Say that this example lies on the edge that the requirement ``name`` covers. If that failed, skip it."""
        if f"{self.subject.kind.name}.{name}" in self.context.failed_edges:
            hypothesis.reject()

    def on_ranks(self, function: Callable[..., T], world_size: int, *args: Any) -> list[T]:
        """``function(trial, *args)`` in each of ``world_size`` real processes that share a process group.

        Returns their results in rank order. If a rank raises, hangs or dies, the requirement fails, naming it.
        """
        self.boundary.crossed = True
        results = self._supervisor.ask("ranks", world_size, self._pickled(function, args))
        return [pickle.loads(result) for result in results]

    def elsewhere(self, function: Callable[..., T], *args: Any) -> T:
        """``function(trial, *args)`` in a new process whose strings hash differently, as they do on another rank.

        The first use in a run takes seconds.
        """
        return pickle.loads(self._supervisor.ask("elsewhere", self._pickled(function, args)))

    def without_gpu(self, function: Callable[..., T], *args: Any) -> T:
        """``function(trial, *args)`` as on a machine without a GPU: in a new process, if this one sees any."""
        if not torch.cuda.is_available():
            return function(self, *args)
        self.boundary.crossed = True
        return pickle.loads(self._supervisor.ask("without_gpu", self._pickled(function, args)))

    def on_other(self, function: Callable[..., T], *args: Any) -> T:
        """``function(trial, *args)`` for the subject ``against``, which has a process of its own."""
        if not self.against:
            raise NotApplicable("this kind has no one right output; --against compares two subjects of yours")
        outcome = self._supervisor.ask("other", self._pickled(function, args))
        if outcome.status == "fail":
            raise (RankFault if outcome.lost else Violation)(f"{self.against}: {outcome.message}")
        if outcome.status != "pass":
            raise {"not_applicable": NotApplicable, "skipped": Skipped}.get(outcome.status, CheckError)(outcome.message)
        if not outcome.answer:
            hypothesis.reject()
        return pickle.loads(outcome.answer)

    @contextlib.contextmanager
    def with_gpus(self) -> Iterator[None]:
        """A block in which ``device`` is a CUDA device: the run's own, or else the first of four simulated ones."""
        if self.device.type == "cuda":
            yield
            return
        cpu, self.device, self.has_simulated = self.device, torch.device("cuda", 0), True
        try:
            with simulated_gpus(4):
                torch.cuda.manual_seed_all(self.seed % 2**32)
                yield
        finally:
            self.device = cpu

    def begin(self, example: str) -> None:
        """Start a new example: name it, restart the clock, and seed the global RNGs, differently on each rank."""
        check_devices()
        self.example = example
        self._supervisor.announce(example)
        reset_global_state()
        self.seed_global_rngs(self.seed * 1000 + self.rank)

    def step(self, action: str) -> None:
        """Add an action to the current example's description, before taking it. This restarts the clock."""
        self.example = f"{self.example}; {action}" if self.example else action
        self.restart_clock()

    @contextlib.contextmanager
    def during(self, action: str) -> Iterator[None]:
        """A step that is named only while it lasts, such as one epoch of many. An exception leaves it named."""
        example = self.example
        self.step(action)
        yield
        self.example = example
        self.restart_clock()

    def restart_clock(self) -> None:
        """For an example that calls the subject many times, where only a single slow call should count as a hang."""
        self._supervisor.announce(self.example)

    def remark(self, text: str) -> None:
        """Say something even if the requirement passes, such as which recording was left out."""
        self.remarks[text] = None

    def seed_global_rngs(self, seed: int) -> None:
        """Seed Python's, NumPy's and torch's generators."""
        seed %= 2**32
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)

    def _pickled(self, function: Callable[..., Any], args: tuple[Any, ...]) -> bytes:
        return cloudpickle.dumps((function, args, self.context))
