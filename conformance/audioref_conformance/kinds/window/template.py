"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import ValueWindow  # Import your own meter instead.


@ac.window()
def my_window(size: int) -> Any:
    # Return an object with append(x) and average; wrap yours in a small class if its names differ.
    # sum, count and reset() are checked if it has them. All three refer to the last `size` values.
    return ValueWindow(size)
