import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from audioref_conformance.traces.cache import remembered


@remembered
def observe(trial):
    return np.zeros(1)


@pytest.mark.parametrize("change", [{"subject": "another"}, {"seed": 1}])
def test_observations_are_kept_until_another_subject_or_seed_comes(change):
    trial = {"subject": "one", "seed": 0, "traits": ()}
    first = weakref.ref(observe(SimpleNamespace(**trial)))
    assert observe(SimpleNamespace(**trial)) is first()
    observe(SimpleNamespace(**trial | change))
    assert first() is None
