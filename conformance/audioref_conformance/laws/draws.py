"""Laws on random draws."""

from collections.abc import Iterable, Sequence

from audioref_conformance.engine.errors import Skipped
from audioref_conformance.expectations import expect

FEWEST_DRAWS = 8


def distinct_draws(pairs: Iterable[tuple[str, Sequence[float], Sequence[float]]], source: str) -> None:
    """In each of ``pairs``, ``(what the two are, draws, other draws)``, the two streams drew differently.

    Streams are cut to the shorter and sorted, since a collater may sort its rows. Pairs with fewer than 8 draws are
    passed over, and the law is skipped if all are. Where a draw has at least 100 equally likely values, a fair pair
    agrees with a chance below 8!/100⁸, or 4e-12. ``source`` names what was drawn from: "NumPy's generator".
    """
    compared = False
    for what, draws, other_draws in pairs:
        count = min(len(draws), len(other_draws))
        if count >= FEWEST_DRAWS:
            compared = True
            expect(sorted(draws[:count]) != sorted(other_draws[:count]), f"{what} get the same draws from {source}")
    if not compared:
        raise Skipped(f"no two streams have the {FEWEST_DRAWS} draws that it takes to tell a repeat from chance")
