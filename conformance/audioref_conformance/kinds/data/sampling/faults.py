"""A sound sampler of steps, and the faults that both sorts of sampler have."""

from collections.abc import Iterator
from typing import Any

from audioref_conformance.kinds.data.dealing import faults
from audioref_conformance.kinds.toolkit import Kind


class PlainSampler(faults.PlainDealer):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


def add_faults(kind: Kind[Any, Any], sound: type[PlainSampler]) -> None:
    faults.add_faults(kind.fault, sound)
    base: Any = sound

    @kind.fault("resumes_under_workers")
    class IterUsesUpThePosition(base):
        """Clears the loaded position in `__iter__` itself, and not when the first step is asked for."""

        def __iter__(self) -> Iterator[Any]:
            self.position: int = self.start
            self.start: int = 0
            return map(self.counted, self.rest(self.position))

        def counted(self, step: Any) -> Any:
            self.position += 1
            return step
