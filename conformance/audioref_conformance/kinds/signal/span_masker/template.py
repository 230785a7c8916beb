"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import mask_spans  # Import your own masker instead.


@ac.span_masker(width=80)
def my_masker(x: Any, lengths: Any) -> Any:
    # x is (B, D, T) and lengths is int64 (B,). If yours takes (B, T, D), transpose on the way in and out.
    # This is called thousands of times: build a module outside the function, and leave it in training mode.
    return mask_spans(x, lengths)
