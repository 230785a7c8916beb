"""What to rehearse, and where a rehearsal keeps its files."""

import math
import pickle
from dataclasses import dataclass
from pathlib import Path

from audioref_conformance.engine.errors import UsageError

# Holds the folder of the launch, and so marks every process that belongs to it.
VARIABLE = "AUDIOREF_REHEARSAL"
START_VARIABLE = "AUDIOREF_REHEARSAL_START"
DEVICES = ("simulated", "cuda", "cpu")

BATCHES = 5
EPOCHS = 3
UPDATES_AFTER_CHECKPOINT = 2
BUDGET_SECONDS = 180.0
# A script that saves every 1,000 steps still shows its checkpoint.
MOST_UPDATES = 1010
# By then a GradScaler has halved its scale from 65,536 to far below 1.
MOST_SKIPS = 64


@dataclass(frozen=True)
class Settings:
    """The command, and the flags of ``audioref rehearse``."""

    command: tuple[str, ...]
    resume_with: tuple[str, ...] = ()
    gpus: int = 2
    device: str = "simulated"
    steps: int | None = None
    batches: int | None = None
    budget: float = BUDGET_SECONDS
    timeout: float | None = None
    step_ms: float | None = None
    write_targets: Path | None = None
    probes: bool = True

    def __post_init__(self) -> None:
        if not self.command:
            raise UsageError("give the training command after --, as in: audioref rehearse -- python train.py")
        if any("{checkpoint}" in word for word in self.command):
            raise UsageError("{checkpoint} belongs in --resume-with: the first launch has no checkpoint yet")
        if self.device not in DEVICES:
            raise UsageError(f"device must be one of {', '.join(DEVICES)}, got {self.device!r}")
        for name in ("gpus", "steps", "batches", "budget", "timeout", "step_ms"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be a positive number, got {value!r}")


@dataclass(frozen=True)
class Workspace:
    """The private folder of one rehearsal."""

    root: Path

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def private_copies(self) -> Path:
        """What the script writes in place of files that existed before, under their full paths."""
        return self.root / "private-copies"

    @property
    def list_of_new_paths(self) -> Path:
        """What the script has made in the user's folders."""
        return self.root / "new-paths"

    @property
    def moved(self) -> Path:
        """Where those go at the end, under their full paths."""
        return self.root / "new-files"

    @property
    def snapshots(self) -> Path:
        """The script's files as they were after its latest checkpoints, by the number of the update."""
        return self.root / "snapshots"

    def snapshot_updates(self) -> list[int]:
        return sorted(int(path.name) for path in self.snapshots.iterdir() if path.name.isdigit())

    @property
    def boot(self) -> Path:
        return self.root / "boot"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"


@dataclass(frozen=True)
class Orders:
    """What the processes of one launch are told.

    Attributes:
        cuts: Whether passes over loaders are shortened.
        checkpoint_files: For a resumed launch, the files that the first one saved.
        shortest_share: If given, passes with more batches than this are cut later, so that unequal ones stay so.
    """

    settings: Settings
    workspace: Workspace
    name: str
    cuts: bool = True
    checkpoint_files: frozenset[str] = frozenset()
    shortest_share: int = 0

    @property
    def resumed(self) -> bool:
        return bool(self.checkpoint_files)

    @property
    def folder(self) -> Path:
        return self.workspace.root / self.name

    @property
    def output(self) -> Path:
        return self.workspace.root / f"{self.name}.log"

    @property
    def time_is_up(self) -> Path:
        """Once this file exists, it holds the update after which every rank stops."""
        return self.folder / "time-is-up"

    def write(self) -> None:
        self.folder.mkdir()
        (self.folder / "orders").write_bytes(pickle.dumps(self))

    @staticmethod
    def read(folder: str) -> "Orders":
        return pickle.loads(Path(folder, "orders").read_bytes())
