"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import MelLoss  # Import your own loss instead.


# If yours isn't between waves, declare takes="frames", "conditions", "events", "classes", "transcripts" or "scores":
# `audioref explain audio_loss` gives their shapes.
# Declare pooled=True if the loss is meant to take its norms over the whole batch.
@ac.audio_loss()
def my_loss() -> Any:
    loss = MelLoss(16000)
    # estimate and target are (B, T): add a channel axis if yours needs one, and return a scalar that is lower for a
    # better estimate. Leave out `lengths` if yours takes none. To have its terms checked, return
    # (total, {name: term}), and declare term_weights={name: weight}.
    return lambda estimate, target, lengths: loss(estimate, target, lengths)
