"""How hard, where and on what a run checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from audioref_conformance.engine.errors import UsageError


@dataclass(frozen=True)
class Profile:
    """Examples per requirement of cost 1, and the seconds that one of them may take before it counts as a hang."""

    examples: int
    timeout: float


PROFILES = {"quick": Profile(12, 15.0), "default": Profile(50, 20.0), "thorough": Profile(400, 60.0)}
# The device of a process that stands for a machine without a GPU, whatever this one has.
NO_GPU = "no GPU"
_SIMULATED = {"simulated": 4} | {f"simulated:{count}": count for count in range(1, 17)}


@dataclass(frozen=True)
class Options:
    profile: str = "default"
    seed: int = 0
    device: str = "cpu"
    audio: Path | None = None
    timeout: float | None = None
    shrink: bool = True
    hints: bool = True

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise UsageError(f"profile must be one of {', '.join(PROFILES)}, got {self.profile!r}")
        if isinstance(self.seed, bool) or not isinstance(self.seed, int):
            raise UsageError(f"seed must be an integer, got {self.seed!r}")
        if self.audio is not None and not self.audio.is_dir():
            raise UsageError(f"audio must be a folder, and {self.audio} is not one")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError(f"timeout must be a positive number of seconds, got {self.timeout!r}")

    @property
    def example_seconds(self) -> float:
        slowdown = 5 if self.simulated_devices else 1  # Each operation passes through Python twice.
        return self.timeout or PROFILES[self.profile].timeout * slowdown

    @property
    def smoke_seconds(self) -> float:
        """The first call also pays for lazy imports and compilation: numba takes 20 s for librosa's."""
        return max(2 * self.example_seconds, 0 if self.timeout else 60)

    @property
    def start_seconds(self) -> float:
        """For importing a target or joining a process group, which may be slow on a network disk."""
        return max(120.0, self.smoke_seconds)

    @property
    def simulated_devices(self) -> int:
        return _SIMULATED.get(self.device, 0)

    @property
    def uses_real_gpus(self) -> bool:
        return self.device.startswith("cuda")

    def suited_to(self, traits: Mapping[str, Any]) -> "Options":
        """A subject of any kind that declares ``needs_gpu=True`` gets simulated devices in place of the CPU."""
        return replace(self, device="simulated") if self.device == "cpu" and traits.get("needs_gpu") is True else self

    def examples(self, cost: float) -> int:
        return max(2, round(PROFILES[self.profile].examples / cost))


@dataclass(frozen=True)
class Context:
    """What a job is told of its subject, beyond what the target says.

    Attributes:
        assumed: Traits to take in place of the declared ones, while probing.
        failed_edges: The ids of the edge requirements that it has failed.
        known_causes: The causes of its failures so far.
    """

    assumed: Mapping[str, Any] = field(default_factory=dict)
    failed_edges: frozenset[str] = frozenset()
    known_causes: frozenset[str] = frozenset()
