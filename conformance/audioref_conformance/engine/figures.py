"""Numbers and times, as people read them."""

import math


def number(value: float) -> str:
    """Three significant digits, and whole numbers in full."""
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.2e}"
    if value == int(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def duration(seconds: float) -> str:
    # 0.9995 would round to 1,000 of the smaller unit.
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, scale = next((each for each in units if seconds >= 0.9995 * each[1]), ("ns", 1e-9))
    return f"{number(float(f'{seconds / scale:.3g}'))} {unit}"
