"""The requirements on clip readers. Importing a module registers its own, in this order."""

import importlib

for _module in ("length", "windows", "resampling", "levels", "decoding", "edited", "workers"):
    importlib.import_module(f"{__name__}.{_module}")
