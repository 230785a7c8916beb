"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import FiniteScalarQuantizer  # Import your own quantiser or codec instead.


# layout and width are the input's. A whole codec takes layout="BT", or "BDT" with width=1.
@ac.tokenizer(layout="BDT", width=4, size=1000)
def my_tokenizer() -> dict[str, Any]:
    module = FiniteScalarQuantizer([8, 5, 5, 5])  # Build a new one in each call. Random weights will do.
    return {
        "module": module,  # It holds all the state that the three functions use.
        "encode": module.encode,  # x → an integer tensor, or lists, tuples and dicts of them
        "decode": module.decode,  # what encode gave → values, with the batch first
        "forward": lambda x: module(x)[0],  # x → the values alone. Leave it out for inference-only code.
    }
