"""Where the marks of a rehearsal's timeline go. templates/rehearsals.html draws them."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from audioref_conformance.engine.results import Lane
from audioref_conformance.report.pages.evidence import LinearAxis

_LANE_HEIGHT = 62
# Each sort of mark: its words, and how far below the top of its lane it lies.
_SORTS = {
    "steps": ("update", 31),
    "epochs": ("an epoch begins", 18),
    "validations": ("validation", 44),
    "saves": ("checkpoint", 7),
    "restarts": ("restart", 31),
}


class Timeline:
    width, left, right, top = 760, 120, 745, 4
    keys = tuple(words for words, _ in _SORTS.values())

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._lanes = lanes
        self._across = LinearAxis([0, *(n for lane in lanes for sort in _SORTS for n in getattr(lane, sort))], most=12)
        self.bottom = self.top + _LANE_HEIGHT * len(lanes)
        self.height = self.bottom + 42
        self.x_ticks = [
            (self._x(tick), label) for tick, label in zip(self._across.ticks, self._across.labels, strict=True)
        ]
        self.y_ticks = [(self.top + _LANE_HEIGHT * place + 31, lane.label) for place, lane in enumerate(lanes)]

    def marks(self) -> Iterator[tuple[int, float, float]]:
        """The number of each one's sort, and its place."""
        for place, lane in enumerate(self._lanes):
            for look, (sort, (_, depth)) in enumerate(_SORTS.items()):
                yield from ((look, self._x(n), self.top + _LANE_HEIGHT * place + depth) for n in getattr(lane, sort))

    def _x(self, update: float | Decimal) -> float:
        return round(self.left + self._across.share(update) * (self.right - self.left), 1)
