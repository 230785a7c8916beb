"""What a requirement holds while it tests a subject."""

import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from audioref_conformance.engine.kind import Subject
from audioref_conformance.engine.options import Options

T = TypeVar("T")


class Supervisor(Protocol):
    """The process that watches this one."""

    def announce(self, example: str) -> None:
        """Say what is about to run, in case it never returns. This restarts the clock."""

    def on_ranks(self, function: Callable[..., T], world_size: int, args: tuple[Any, ...]) -> list[T]: ...

    def elsewhere(self, function: Callable[..., T], args: tuple[Any, ...]) -> T: ...


class Trial:
    """One subject under one run's options.

    Attributes:
        traits: The subject's traits, as attributes.
        device: Where to put the tensors that the subject is given.
        profile: ``quick``, ``default`` or ``thorough``.
        audio: The folder of the user's recordings, if one was given.
        rank: Inside ``on_ranks``, this process's rank; else 0.
        world_size: Inside ``on_ranks``, the number of ranks; else 1.
        example: The current input, in words.
    """

    def __init__(
        self, subject: Subject, options: Options, supervisor: Supervisor, rank: int = 0, world_size: int = 1
    ) -> None:
        self.subject, self.options, self._supervisor = subject, options, supervisor
        self.traits = SimpleNamespace(**subject.traits)
        self.device = torch.device(options.device)
        self.profile, self.audio = options.profile, options.audio
        self.rank, self.world_size = rank, world_size
        self.example = ""
        self.remarks: dict[str, None] = {}

    def call(self, *args: Any) -> Any:
        """Call the adapter."""
        return self.subject.adapter(*args)

    def on_ranks(self, function: Callable[..., T], world_size: int, *args: Any) -> list[T]:
        """``function(trial, *args)`` in each of ``world_size`` real processes that share a process group.

        Returns their results in rank order. If a rank raises, hangs or dies, the requirement fails, naming it.
        """
        return self._supervisor.on_ranks(function, world_size, args)

    def elsewhere(self, function: Callable[..., T], *args: Any) -> T:
        """``function(trial, *args)`` in a new process whose strings hash differently, as they do on another rank.

        The first use in a run takes seconds.
        """
        return self._supervisor.elsewhere(function, args)

    def begin(self, example: str) -> None:
        """Start a new example: name it, restart the clock, and seed the global RNGs, differently on each rank."""
        self.example = example
        self._supervisor.announce(example)
        self.seed_global_rngs(self.options.seed * 1000 + self.rank)

    def step(self, action: str) -> None:
        """Add an action to the current example's description, before taking it. This restarts the clock."""
        self.example = f"{self.example}; {action}" if self.example else action
        self._supervisor.announce(self.example)

    def remark(self, text: str) -> None:
        """Say something even if the requirement passes, such as which recording was left out."""
        self.remarks[text] = None

    def seed_global_rngs(self, seed: int) -> None:
        seed %= 2**32
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
