"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import LossAccumulator  # Import your own accumulator instead.


# bounded=False: it averages every value, and ignores size. histograms=False: it takes no vectors.
# decay=0.98: it is an exponential average. prefix: the loss "mel" is reported as prefix + "mel".
@ac.accumulator(bounded=True, histograms=True, prefix="loss_")
def my_accumulator(size: int) -> Any:
    # Return an object with add_loss(name, value) and as_dict().
    # Checked if it has them: add_loss's `weight` (often called n), increment_metric(name), and all_reduce(), which
    # gives the dict of all ranks.
    return LossAccumulator(size)
