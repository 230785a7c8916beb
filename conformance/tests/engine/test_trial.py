from types import SimpleNamespace

import pytest

import audioref_conformance as ac
from audioref_conformance.engine.options import Options


def test_a_step_is_named_while_it_lasts_and_where_it_raises():
    announced = []
    kind = ac.Kind(name="maker", summary="Makes.", arguments=(), returns="a thing")
    trial = ac.Trial(kind(object), Options(), SimpleNamespace(announce=announced.append))
    trial.step("size=3")
    with trial.during("epoch 0"):
        trial.restart_clock()
    with pytest.raises(KeyError), trial.during("epoch 1"):
        raise KeyError
    assert announced == ["size=3", "size=3; epoch 0", "size=3; epoch 0", "size=3", "size=3; epoch 1"]
    assert trial.example == "size=3; epoch 1"
