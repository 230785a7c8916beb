"""Keeps track of torch's schedulers, and of those that derive from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch.optim import lr_scheduler
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import SchedulerFacts
from audioref_conformance.rehearsal.recorder import source


@dataclass
class _Made:
    place: lines.Place
    arguments: dict[str, float]
    step_lines: tuple[str, str] | None = None


_made: Any = WeakIdKeyDictionary()


def _new_scheduler(kind: type, *args: Any, **kwargs: Any) -> Any:
    """Several of torch's own schedulers never call their base's ``__init__``."""
    scheduler: Any = object.__new__(kind)
    _made[scheduler] = _Made(lines.place_here(), _numbers_in(kwargs))
    return scheduler


lr_scheduler.LRScheduler.__new__ = staticmethod(_new_scheduler)  # type: ignore[assignment]


def _numbers_in(values: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in values.items() if type(value) in (int, float)}


def all_schedulers() -> Iterator[Any]:
    return iter(list(_made.keys()))


def facts_of(scheduler: Any, optimizer: str) -> SchedulerFacts:
    """Call it at a step, when the training loop is on the stack."""
    made = _made[scheduler]
    if made.step_lines is None:
        files = dict.fromkeys([made.place[0], *(frame.f_code.co_filename for frame in lines.frames())])
        made.step_lines = source.scheduler_steps(filter(lines.is_users, files))
    return SchedulerFacts(
        bases=tuple(base.__name__ for base in type(scheduler).__mro__),
        line=lines.shown(made.place),
        optimizer=optimizer,
        position=int(getattr(scheduler, "last_epoch", 0)),
        numbers=made.arguments | _numbers_in(vars(scheduler)),
        full_rate=float(next(iter(getattr(scheduler, "base_lrs", ())), 0)),
        waits_at=made.step_lines[0],
        stepped_at=made.step_lines[1],
    )
