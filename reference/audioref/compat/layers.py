"""The shape layers under their copied names."""

from audioref.layers import Crop2D


class Croper2D(Crop2D):
    """``Crop2D``, as the copied code spells it."""
