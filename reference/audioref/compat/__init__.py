"""The reference under the spellings of the code that people copy, so that moving over is one import line."""

import lazy_loader

# The exports are listed in __init__.pyi, and imported on first use, so that this import never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
