"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import ValueWindow  # Import your own meter instead.


# bounded=False: it averages every value, and ignores size. decay=0.98: it is an exponential average.
@ac.window()
def my_window(size: int) -> Any:
    # Return an object with append(x) and average; wrap yours in a small class if its names differ.
    # Checked if it has them: reset(), append's `weight` (often called n), and the `sum` and `count` of what it keeps.
    return ValueWindow(size)
