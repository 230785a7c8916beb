import pickle
import re

import pytest
import torch

from audioref import Crop2D, Flatten, Reshape, compat

TRANSPOSED = torch.arange(12).reshape(2, 3, 2).mT


def test_flatten_and_reshape_keep_axis_0_and_read_in_row_major_order():
    rows = [[0, 2, 4, 1, 3, 5], [6, 8, 10, 7, 9, 11]]
    assert Flatten()(TRANSPOSED).tolist() == rows
    assert Reshape(3, -1)(TRANSPOSED).tolist() == torch.tensor(rows).reshape(2, 3, 2).tolist()


@pytest.mark.parametrize(
    ("layer", "before", "after"),
    [
        (Flatten(), (0, 2, 3), (0, 6)),
        (Flatten(), (4,), (4, 1)),
        (Reshape(-1, 2), (0, 6), (0, 3, 2)),
        (Reshape(), (4, 1), (4,)),
        (Reshape(0, 2), (4, 0), (4, 0, 2)),
        (Crop2D(2, 3), (2, 3), (2, 3)),
        (Crop2D(1, 1), (0, 5, 4, 2, 3), (0, 5, 4, 1, 1)),
    ],
)
def test_edge_shapes(layer, before, after):
    assert pickle.loads(pickle.dumps(layer))(torch.zeros(before)).shape == after


@pytest.mark.parametrize("crop", [Crop2D, compat.Croper2D])
def test_a_crop_takes_the_top_left(crop):
    assert crop(1, 2)(TRANSPOSED[None]).tolist() == [[[[0, 2]], [[6, 8]]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Flatten()(torch.tensor(1.0)), "x must have a batch axis, got a scalar"),
        (lambda: Reshape(2, -2), "shape[1] must be at least -1, got -2"),
        (lambda: Reshape(-1, -1), "at most one size to infer, and none beside a 0, got (-1, -1)"),
        (lambda: Reshape(0, -1), "got (0, -1)"),
        (lambda: Reshape(3)(TRANSPOSED), "items of shape (2, 3) can't take the shape (3,)"),
        (lambda: Reshape(4, -1)(TRANSPOSED), "can't take the shape (4, -1)"),
        (lambda: Crop2D(0, 1), "height must be at least 1, got 0"),
        (lambda: Crop2D(1, 0), "width must be at least 1, got 0"),
        (lambda: Crop2D(3, 3)(TRANSPOSED), "can't crop height=3, width=3 from shape (2, 2, 3)"),
        (lambda: Crop2D(2, 4)(TRANSPOSED), "can't crop height=2, width=4"),
        (lambda: Crop2D(1, 1)(torch.zeros(3)), "from shape (3,)"),
    ],
)
def test_a_bad_shape_is_named(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


def test_layers_show_their_sizes():
    assert (repr(Reshape(2, -1)), repr(Crop2D(3, 4))) == ("Reshape(2, -1)", "Crop2D(height=3, width=4)")
