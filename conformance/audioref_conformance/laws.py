"""Laws that kinds share. A kind makes the observation, and the law judges it, raising ``Violation`` if it is broken.

*Shares* are the ids of the items that each rank read in one epoch, in rank order.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from torch import Tensor, nn

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import Violation
from audioref_conformance.expectations import brief, expect, expect_close

__all__ = ["covers", "disjoint", "equal_steps", "eval_is_pure", "ranks_agree", "reshuffles", "resumes", "same_steps"]

Step = TypeVar("Step")
Shares = Sequence[Sequence[Hashable]]


def disjoint(shares: Shares, allowed: float = 0, weigh: Callable[[list[Any]], float] = len, note: str = "") -> None:
    """No item comes twice, on one rank or on two, beyond repeats that ``weigh`` at most ``allowed``.

    ``note`` ends the message, and says where the allowance comes from.
    """
    counts = Counter(itertools.chain(*shares))
    repeats = list((counts - Counter(set(counts))).elements())
    if weigh(repeats) > allowed:
        item = counts.most_common(1)[0][0]
        ranks = [rank for rank, share in enumerate(shares) for each in share if each == item]
        found = f"item {item} comes on ranks {brief(ranks)}; {len(repeats)} repeats in all"
        raise Violation(f"{found}, {note}" if note else found, _items_by_rank(shares))


def covers(
    shares: Shares,
    items: Collection[Hashable],
    allowed: float = 0,
    weigh: Callable[[list[Any]], float] = len,
    note: str = "",
) -> None:
    """The ranks together read all of ``items``, but for some that ``weigh`` at most ``allowed``."""
    read = set(itertools.chain(*shares))
    missing = [item for item in items if item not in read]
    if weigh(missing) > allowed:
        found = f"no rank yields {len(missing)} of the {len(items)} items: {brief(missing)}"
        raise Violation(f"{found}; {note}" if note else found, _items_by_rank(shares, missing))


def equal_steps(steps: Sequence[Sequence[object]], unit: str = "batches") -> None:
    """Every rank takes as many steps. ``steps`` holds what each rank yielded."""
    for rank, own in enumerate(steps):
        expect(len(own) == len(steps[0]), f"rank 0 yields {len(steps[0])} {unit}, rank {rank} yields {len(own)}")


def reshuffles(orders: Sequence[Sequence[object]], unit: str = "epoch") -> None:
    """No two of ``orders`` are the same. The caller makes them long enough that fair shuffles never agree."""
    for (first, early), (second, late) in itertools.combinations(enumerate(orders), 2):
        expect(early != late, f"{unit} {second} repeats the order of {unit} {first}: {brief(late)}")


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


def eval_is_pure(module: nn.Module, evaluate: Callable[[], object]) -> None:
    """In evaluation mode, calling ``evaluate`` changes nothing in ``module``'s ``state_dict``."""
    saved, was_training = copy.deepcopy(module.state_dict()), module.training
    module.eval()
    for _ in range(3):
        evaluate()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor) and name in saved:
            expect_close(value, saved[name], f"after calls in evaluation mode, {name}")
    module.train(was_training)


def ranks_agree(histories: Sequence[Any], what: str, tolerance: Callable[[Tensor], float | Tensor]) -> None:
    """``histories`` holds each rank's ``what`` after each step. All lie within ``tolerance(rank 0's)`` of rank 0's."""
    for step, values in enumerate(zip(*histories, strict=True), 1):
        for rank, value in enumerate(values[1:], 1):
            which = f"after step {step}, beside rank 0's, rank {rank}'s {what}"
            expect_close(value, values[0], which, tolerance(values[0]))


def _items_by_rank(shares: Shares, missing: Sequence[Hashable] = ()) -> Chart | None:
    if not all(isinstance(item, int) for item in itertools.chain(*shares, missing)):
        return None
    series = {"never read": ([-1] * len(missing), list(missing))} if missing else {}
    series |= {f"rank {rank}": (list(range(len(share))), list(share)) for rank, share in enumerate(shares)}
    return Chart("Items by rank", series, x_label="position in the epoch", y_label="item", style="points")
