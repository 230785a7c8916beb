"""Reference implementations of the parts that PyTorch audio training is made of."""

import lazy_loader

__version__ = "0.2.0"

# The exports are listed in __init__.pyi, and imported on first use, so that this import never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
