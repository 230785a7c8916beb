"""Laws on a run that is saved and started again."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from audioref_conformance.engine.errors import Violation
from audioref_conformance.expectations import brief
from audioref_conformance.laws.wording import Wording

Step = TypeVar("Step")

RESUMES = Wording(
    "A new one that loads another's `state_dict` goes on as an unbroken run would have, also after a second restart.",
    "After each restart, some items are trained on twice and others not at all, and a failure can't be reproduced from "
    "its checkpoint.",
)


def same_steps(got: list[Any], expected: list[Any], resumed: str) -> None:
    """``resumes``'s usual comparison, for steps that ``==`` can compare."""
    if got != expected:
        agree = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(got, expected, strict=False))))
        when = f"after {agree} more steps it" if agree else "it"
        raise Violation(
            f"{resumed}, {when} gives {brief(got[agree:])}; the unbroken run gives {brief(expected[agree:])}"
        )


def resumes(
    run: Callable[[Any, int, int | None], tuple[list[Step], Any]],
    stops: Sequence[int],
    compare: Callable[[list[Step], list[Step], str], None] = same_steps,
) -> None:
    """A run that is saved and restarted after each number of steps in ``stops`` goes on as an unbroken one does.

    Args:
        run: ``run(state, start, stop)`` builds the subject anew, and loads ``state``, which was saved after ``start``
            steps, unless that is 0. It gives what it sees at each further step to the end of the run, and a copy of the
            state after step ``stop``, if that isn't None.
        stops: Ascending, counted from the run's beginning.
        compare: ``compare(got, expected, resumed)`` judges a restart's steps. ``resumed`` begins its message.
    """
    expected, state = run(None, 0, stops[0])
    for restart, (start, stop) in enumerate(itertools.zip_longest(stops, stops[1:])):
        got, state = run(state, start, stop)
        compare(got, expected[start:], f"resumed {'again ' if restart else ''}after {start} steps")
