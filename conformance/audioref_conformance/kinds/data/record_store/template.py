"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import IndexedDataset, IndexedDatasetBuilder  # Import your own instead.


# items="records": dicts of arrays, strings and numbers. Or "arrays": float32 (frames, 80). Or "bytes".
@ac.record_store(items="records")
def my_store(path: str, items: list[Any]) -> Any:
    # Write the items to files whose names begin with `path`, or to a folder of that name.
    builder = IndexedDatasetBuilder(path)
    for item in items:
        builder.add_item(item)
    builder.finalize()
    # Return a function that opens the store. It needs len() and [position].
    return lambda: IndexedDataset(path)
