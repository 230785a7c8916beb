"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import LogMel  # Import your own model instead.


# layout is the input's: "BT" for waves or token ids, or "BDT" or "BTD" with width=D for features.
# If the output has time on another axis, declare output_time_axis. If the model is causal, declare look_ahead.
@ac.padded_module(layout="BT")
def my_module() -> Any:
    model = LogMel(16000)  # Random weights will do. The suite puts the model in evaluation mode.

    def forward(x: Any, lengths: Any) -> Any:
        # lengths is int64 (B,). Return y, or (y, its lengths), or (y, a bool mask of its frames).
        # An RNN's tuple, a PackedSequence or a ModelOutput will do as it is.
        return model(x, lengths)

    # To check streaming, set forward.stream to a function (chunk, state) -> (y, state), whose first state is None.
    return forward
