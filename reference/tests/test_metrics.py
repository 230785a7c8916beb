import io
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from audioref import InfStorageLossAccumulator, LossAccumulator, ValueWindow


def window_of(values, *size):
    window = ValueWindow(*size)
    for value in values:
        window.append(value)
    return window


def plain(report):
    return {name: value.tolist() if torch.is_tensor(value) else value for name, value in report.items()}


@settings(deadline=None, database=None, derandomize=True)
@given(st.integers(1, 5), st.lists(st.floats(-1e300, 1e300), min_size=1))
def test_a_windows_sum_and_average_are_correctly_rounded(size, values):
    window, kept = pickle.loads(pickle.dumps(window_of(values, size))), values[-size:]
    assert (window.count, window.sum) == (len(kept), math.fsum(kept))
    assert window.average == float(sum(map(Fraction, kept)) / len(kept))


def test_a_window_holds_100_values_by_default_and_is_0_when_empty():
    window = window_of(range(150))
    assert (window.count, window.average) == (100, 99.5)
    window.append(math.nan)
    window.reset()
    assert (window.count, window.sum, window.average) == (0, 0, 0)


@pytest.mark.parametrize(
    ("values", "total", "average"),
    [
        ([math.nan, 1], "nan", "nan"),
        ([math.nan, 1, 2], "3.0", "1.5"),
        ([math.inf, 1], "inf", "inf"),
        ([math.inf, -math.inf], "nan", "nan"),
        ([math.inf, -math.inf, 1], "-inf", "-inf"),
        ([1e308, 1e308], "inf", "1e+308"),
        ([-1e308, -1e308], "-inf", "-1e+308"),
        ([np.float32(1), torch.tensor([[2.0]], requires_grad=True)], "3.0", "1.5"),
    ],
)
def test_special_values_show_until_they_leave(values, total, average):
    window = window_of(values, 2)
    assert (str(window.sum), str(window.average)) == (total, average)


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ("1", TypeError, "real number or tensor, got '1'"),
        (None, TypeError, "got None"),
        (["1"], TypeError, "real number"),
        (torch.tensor(1j), TypeError, "real number"),
        (torch.ones(2), ValueError, r"one element, got shape \(2,\)"),
    ],
)
def test_a_bad_value_is_refused_and_leaves_nothing(value, error, message):
    window, accumulator = window_of([1.0]), LossAccumulator()
    with pytest.raises(error, match=f"x must .*{message}"):
        window.append(value)
    with pytest.raises(error, match=f"'mel' must .*{message}"):
        accumulator.add_loss("mel", value)
    assert (window.count, window.sum, accumulator.as_dict()) == (1, 1.0, {})


@pytest.mark.parametrize(("meter", "name"), [(ValueWindow, "window_size"), (LossAccumulator, "buffer_sz")])
def test_a_bad_size_is_named(meter, name):
    with pytest.raises(ValueError, match=f"{name} must be at least 1, got 0"):
        meter(0)
    with pytest.raises(TypeError, match=f"{name} must be an integer, got True"):
        meter(True)


@pytest.mark.parametrize(("accumulator", "first"), [(LossAccumulator(), 10), (InfStorageLossAccumulator(), 0)])
def test_losses_histograms_and_counters_are_reported_together(accumulator, first):
    for step in range(60):
        accumulator.add_loss("mel", step)
        accumulator.add_loss("x_histogram_0", np.full((1, step % 2), step))
        accumulator.increment_metric("mel")
    report = accumulator.as_dict()
    assert plain(report) == {"loss_mel": (first + 59) / 2, "loss_x_histogram_0": [*range(first + 1, 60, 2)], "mel": 60}
    assert report["loss_mel"].dtype == report["loss_x_histogram_0"].dtype == torch.float32
    assert plain(accumulator.all_reduce()) == plain(report)


def test_an_unbounded_loss_takes_constant_memory_and_sums_in_float64():
    accumulator = InfStorageLossAccumulator()
    for value in (1e9, 1.0, -1e9, 1.0):
        accumulator.add_loss("mel", torch.tensor(value))
    assert accumulator.as_dict()["loss_mel"] == 0.5
    assert len(accumulator.state_dict()["losses"]["mel"]["parts"]) == 1


@pytest.mark.parametrize("accumulator", [LossAccumulator(2), InfStorageLossAccumulator()])
def test_adding_never_reads_a_device_tensor(accumulator):
    # A meta tensor has no values, so anything that would wait for a GPU raises.
    for value in (torch.ones((), device="meta"), 1.0, torch.ones((), device="meta")):
        accumulator.add_loss("mel", value)
        accumulator.add_loss("x_histogram", value)
        accumulator.add_loss("wer", value, weight=torch.ones((), device="meta"))
        accumulator.add_loss("cer", value, weight=2)
    assert "meta" in {part.device.type for part in accumulator._series["mel"].parts}


@pytest.mark.parametrize(("accumulator", "mean"), [(LossAccumulator(3), 3.0), (InfStorageLossAccumulator(), 3.5)])
def test_weights_mix_with_plain_values_and_leave_with_them(accumulator, mean):
    accumulator.add_loss("wer", 5)
    accumulator.add_loss("wer", 5)
    accumulator.add_loss("wer", torch.tensor(2.0), weight=torch.tensor([5]))
    accumulator.add_loss("wer", math.nan, weight=0)
    accumulator.add_loss("wer", 8)
    assert plain(accumulator.as_dict()) == {"loss_wer": mean}


@pytest.mark.parametrize(
    ("name", "weight", "error", "message"),
    [
        ("mel", -1, ValueError, "weight of 'mel' must be finite and at least 0, got -1"),
        ("mel", torch.tensor(math.nan), ValueError, "got nan"),
        ("mel", "2", TypeError, "weight of 'mel' must be a real number"),
        ("x_histogram", 2, ValueError, "takes no weight"),
    ],
)
def test_a_bad_weight_is_refused_and_leaves_nothing(name, weight, error, message):
    accumulator = LossAccumulator()
    with pytest.raises(error, match=message):
        accumulator.add_loss(name, 1.0, weight)
    assert accumulator.as_dict() == {}


def test_a_state_of_version_1_loads_with_weights_of_1():
    accumulator, losses = InfStorageLossAccumulator(), {"mel": {"parts": [torch.tensor([6.0])], "added": 3}}
    accumulator.load_state_dict({"version": 1, "buffer_sz": None, "losses": losses, "counters": {"steps": 3}})
    accumulator.add_loss("mel", 4, weight=3)
    assert plain(accumulator.as_dict()) == {"loss_mel": 3.0, "steps": 3}


def test_a_loss_and_a_counter_never_share_a_key():
    accumulator = LossAccumulator()
    accumulator.add_loss("a", 1)
    accumulator.increment_metric("loss_b")
    with pytest.raises(ValueError, match="'loss_a' is taken by the loss 'a'"):
        accumulator.increment_metric("loss_a")
    with pytest.raises(ValueError, match="'loss_b', which is a counter"):
        accumulator.add_loss("b", 1)
    for call in (lambda: accumulator.add_loss(3, 1), lambda: accumulator.increment_metric(3)):
        with pytest.raises(TypeError, match="name must be a string, got 3"):
            call()
    assert plain(accumulator.as_dict()) == {"loss_a": 1.0, "loss_b": 1}


@pytest.mark.parametrize("make", [lambda: LossAccumulator(3), InfStorageLossAccumulator])
def test_a_loaded_accumulator_goes_on_as_the_saved_one(make):
    def step(accumulator, value):
        accumulator.add_loss("mel", value)
        accumulator.add_loss("wer", value, weight=value % 3)
        accumulator.add_loss("x_histogram", [value, -value])
        accumulator.increment_metric("steps")

    saved, loaded, file = make(), make(), io.BytesIO()
    for value in range(5):
        step(saved, value)
    loaded.add_loss("stale", 1)
    torch.save(saved.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for accumulator in (saved, loaded):
        step(accumulator, 9)
    assert plain(pickle.loads(pickle.dumps(loaded)).as_dict()) == plain(saved.as_dict())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (LossAccumulator(4).state_dict(), "buffer_sz=4, but this has 3"),
        ({"version": 3}, "version 3; this release reads 2"),
        ({"version": 1, "buffer_sz": 3}, "lacks counters, losses"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        LossAccumulator(3).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"losses": None}, "losses.* must be a dict"),
        ({"losses": {3: {}}}, "name 3, which is not a string"),
        ({"counters": {"steps": "many"}}, "steps.* must be an integer"),
        ({"counters": {"steps": -1}}, "steps.* must be at least 0"),
        ({"counters": {"loss_mel": 1}}, "both the loss 'mel' and the counter"),
        ({"parts": []}, "at least one tensor"),
        ({"parts": ["1"]}, "must be a real number"),
        ({"parts": [torch.ones(2)]}, "must have one element"),
        ({"weights": {"parts": [-1.0], "added": 1}}, "a weight of at least 0"),
        ({"weights": {"parts": [1.0, 1.0], "added": 2}}, "each value of a mean"),
        ({"added": 0}, "added.* must be at least 1"),
        ({"added": 9}, "has 1 parts, but 9 values would leave 3"),
    ],
)
def test_a_malformed_state_is_a_value_error_and_changes_nothing(change, message):
    source, accumulator = LossAccumulator(3), LossAccumulator(3)
    source.add_loss("mel", 1)
    accumulator.add_loss("kept", 2)
    state = source.state_dict()
    (state if change.keys() <= state.keys() else state["losses"]["mel"]).update(change)
    with pytest.raises(ValueError, match=message):
        accumulator.load_state_dict(state)
    assert accumulator.as_dict() == {"loss_kept": 2}


def test_ranks_with_different_names_reduce_together(on_ranks):
    def reduce(trial):
        accumulator = LossAccumulator()
        for value in [[1.0], [2.0, 6.0]][trial.rank]:
            accumulator.add_loss("mel", value)
            accumulator.add_loss("x_histogram", [value])
            accumulator.increment_metric("steps")
        accumulator.add_loss(f"only_{trial.rank}", 7)
        accumulator.add_loss("wer", 8 * trial.rank, weight=1 + 2 * trial.rank)
        return {name: torch.as_tensor(value).tolist() for name, value in accumulator.all_reduce().items()}

    expected = {
        "loss_mel": 3.0,
        "loss_x_histogram": [1.0, 2.0, 6.0],
        "loss_only_0": 7.0,
        "loss_only_1": 7.0,
        "loss_wer": 6.0,
        "steps": 3,
    }
    assert on_ranks(reduce, 2) == [expected, expected]


@pytest.mark.parametrize("last_bits", [1, 3])
def test_a_sum_halfway_between_two_floats_rounds_as_fsum_does(last_bits):
    values = [1.0, last_bits * 2.0**-53]
    assert window_of(values).sum == math.fsum(values)
