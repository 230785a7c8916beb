"""Judges hand-made events and source, which needs no launch."""

import runpy
from dataclasses import replace
from types import SimpleNamespace

import pytest

from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recorder import source
from audioref_conformance.rehearsal.recording import Ending, Launch

modes, schedules_advance = (KIND.requirements[f"run.{name}"].parts[0].body for name in ("modes", "schedules_advance"))
LOADER = e.LoaderFacts("Clips", 0, "train.py:1", 400, 100, 4, 0, "RandomSampler", True, False, False)


def loop(kind="StepLR", position=lambda step: step, numbers=(), stepped_at="", restarts=False, dropouts=(True, True)):
    """Three epochs of five updates."""
    modules = {"model": "Model", "model.a": "Encoder", "model.a.drop": "Dropout", "model.drop": "Dropout"}
    modes = dict(zip(("model.a.drop", "model.drop"), dropouts, strict=True))
    timed = [
        (0, e.Census({name: e.ModuleFacts(type_, "train.py:2", False) for name, type_ in modules.items()}, {})),
        (0, e.Optimizers({"sgd": e.OptimizerFacts("SGD", "train.py:3", ("model.a.weight",))})),
    ]
    for step in range(15):
        facts = e.SchedulerFacts((kind,), "train.py:4", "sgd", position(step), dict(numbers), 0.1, "", stepped_at)
        events = [
            *[e.PassBegan(step // 5, LOADER, restarts, False)] * (step % 5 == 0),
            e.Fetched(step // 5, (), (), 0),
            e.Called("model", "train.py:5", True, True, modes, {}, (), ()),
            e.Backward(step + 1, "train.py:6", 1.0, False, frozenset(["model.a.weight"]), 0),
            e.Step("sgd", step + 1, "train.py:7", (0.1,), True, {step + 1: ("model.a.weight",)}, (), (facts,), 0),
        ]
        timed += [(step, event) for event in events]
    for time, (update, event) in enumerate(timed):
        event.time, event.update = time, update
    return SimpleNamespace(first=Launch(None, {1: [event for _, event in timed]}, Ending("stopped")))


@pytest.mark.parametrize(
    ("settings", "outcome", "words"),
    [
        ({"numbers": {"gamma": 0.1, "step_size": 10}}, Hazard, "in one epoch of 100 batches the rate falls to 1e-10"),
        ({"kind": "CosineAnnealingLR", "numbers": {"T_max": 20}}, Hazard, "down and up again every 40 batches"),
        ({"kind": "CyclicLR", "position": lambda step: step // 5}, Hazard, "is stepped once in an epoch"),
        ({"position": lambda step: 0, "stepped_at": "train.py:9", "restarts": True}, Skipped, "get to train.py:9"),
        ({"position": lambda step: 0, "stepped_at": "train.py:9"}, Violation, "is never stepped"),
        ({"position": lambda step: 0, "restarts": True}, Violation, "is never stepped"),
    ],
)
def test_the_pace_of_a_scheduler(settings, outcome, words):
    with pytest.raises(outcome, match=words) as raised:
        schedules_advance(loop(**settings))
    assert raised.type is outcome


def test_a_scheduler_at_its_own_pace_passes():
    assert schedules_advance(loop(numbers={"gamma": 0.1, "step_size": 10_000})) is None
    assert schedules_advance(loop(numbers={"gamma": 0.1, "step_size": 10}, position=lambda step: step // 5)) is None


def test_a_part_that_is_trained_in_evaluation_mode_is_a_hazard():
    with pytest.raises(Hazard, match=r"`model\.a` .* is trained in evaluation mode"):
        modes(loop(dropouts=(False, True)))
    with pytest.raises(Skipped):
        modes(loop())


@pytest.mark.parametrize(
    ("text", "counted", "plain"),
    [
        ("if epoch >= 10:\n    decay.step()", True, False),
        ("if step < warm_up:\n    set_rate()\nelse:\n    self.optimizer_scheduler.step()", True, False),
        ("settings = {'scheduler': decay, 'frequency': 100}", True, False),
        ("settings = {'scheduler': decay, 'frequency': 1}", False, False),
        ("if step % 4 == 0:\n    optimizer.step()\n    decay.step()", False, False),
        ("if config.use_decay:\n    decay.step()", False, False),
        ("for epoch in epochs:\n    train()\n    decay.step()", False, True),
    ],
)
def test_the_source_tells_when_a_scheduler_is_stepped(project, text, counted, plain):
    (project / "train.py").write_text(text)
    assert tuple(map(bool, source.scheduler_steps([str(project / "train.py")]))) == (counted, plain)


def test_a_pass_that_ends_before_its_batches_are_used_is_known_by_that_use():
    def read_ahead(number, batches):
        loader = replace(LOADER, number=number)
        return [
            e.PassBegan(number, loader, False, False),
            *[e.Fetched(number, (), (), 0)] * batches,
            e.PassEnded(number, False),
        ]

    def call(training):
        return e.Called("model", "train.py:5", training, training, {}, {}, (), ())

    backward = e.Backward(1, "train.py:6", 1.0, False, frozenset(), 0)
    events = [
        *read_ahead(0, 3),
        *read_ahead(1, 5),
        call(True),
        backward,
        *read_ahead(2, 1),
        call(False),
        call(True),
        backward,
    ]
    (rank,) = Launch(None, {1: events}, Ending("stopped")).ranks
    assert [(each.is_training, len(each.work)) for each in rank.passes] == [(False, 0), (True, 0), (False, 1)]


def uneven_launch(taken, shortest_share=0, may_be_left=True):
    """Two epochs of ranks that have 7 and 9 batches, and take so many of them."""
    ranks = {}
    for rank, (length, count) in enumerate(zip((7, 9), taken, strict=True)):
        events = [e.Joined(rank)]
        for epoch in range(2):
            events.append(e.PassBegan(epoch, replace(LOADER, batches=length), False, False, may_be_left))
            for _ in range(count):
                backward = e.Backward(1, "train.py:6", 1.0, False, frozenset(), 0)
                events += [e.Fetched(epoch, (), (), 0), e.Collective("all_reduce", 8, "train.py:6"), backward]
            if count in (5, length):  # Otherwise the script has left the loop.
                events.append(e.PassEnded(epoch, False))
        for time, event in enumerate(events):
            event.time = time
        ranks[rank] = events
    return Launch(SimpleNamespace(shortest_share=shortest_share), ranks, Ending("stopped"))


@pytest.mark.parametrize(
    ("may_be_left", "taken", "outcome"),
    [
        (True, (6, 6), None),  # Whole passes, which a fixed count ends.
        (True, (7, 9), Violation),
        (True, (5, 9), Hazard),  # Cut passes, which a fixed count may lie beyond.
        (False, (5, 9), Violation),
        (True, None, Hazard),
        (False, None, Violation),
    ],
)
def test_unequal_shares_are_judged_by_how_an_epoch_ends(may_be_left, taken, outcome):
    run = SimpleNamespace(first=uneven_launch((5, 5), 0, may_be_left), uneven=taken and uneven_launch(taken, 7))
    equal_steps = KIND.requirements["run.equal_steps"].parts[0].body
    if outcome is None:
        assert equal_steps(run) is None
    else:
        with pytest.raises(outcome, match="rank 0 yields 7 batches, rank 1 yields 9") as raised:
            equal_steps(run)
        assert raised.type is outcome


@pytest.mark.parametrize(
    ("text", "may_leave"),
    [
        ("for n, x in enumerate(loader):\n    pass", False),
        ("def bar():\n    for x in loader:\n        yield x\nfor x in bar():\n    pass", False),
        ("for n, x in enumerate(loader):\n    if n == 100:\n        break", True),
        ("for n, x in zip(range(100), loader):\n    pass", True),
        ("batches = iter(loader)", True),
    ],
)
def test_the_source_tells_whether_a_loop_may_be_left(project, text, may_leave):
    class Loader:
        __iter__ = staticmethod(lambda: iter(answers.append(source.may_leave_loop()) or [0]))

    answers = []
    Loader.__iter__.__code__ = Loader.__iter__.__code__.replace(co_filename="<torch>")
    (project / "train.py").write_text(text)
    runpy.run_path(str(project / "train.py"), {"loader": Loader()})
    assert answers == [may_leave]


@pytest.mark.parametrize(
    ("text", "is_idle"),
    [
        ("ema.eval()(x)\ntorch.save({'ema': ema.state_dict()}, path)\nema.load_state_dict(saved['ema'])", True),
        ("if step > 5000:\n    blend(ema, model)", False),
        ("if step > 5000:\n    ema.update_parameters(model)", False),
        ("if step > 5000:\n    ema.load_state_dict(model.state_dict())", False),
        ("if step > 5000:\n    ema = copy.deepcopy(model)", False),
        ("state = ema.state_dict()", False),
    ],
)
def test_the_source_tells_whether_an_average_is_ever_updated(project, text, is_idle):
    (project / "train.py").write_text(f"ema = copy.deepcopy(model)\n{text}")
    assert source.never_updates("ema", [str(project / "train.py")]) == is_idle


@pytest.mark.parametrize(
    ("text", "averages"),
    [
        ("for p in model.parameters():\n    dist.all_reduce(p.data)", True),
        ("if step % 50 == 0:\n    dist.all_reduce(parameters_to_vector(model.parameters()))", True),
        ("for p in model.parameters():\n    dist.all_reduce(p.grad)", False),
        ("for p in model.parameters():\n    dist.broadcast(p, 0)\ndist.all_reduce(loss)", False),
    ],
)
def test_the_source_tells_whether_weights_are_averaged(project, text, averages):
    (project / "train.py").write_text(text)
    assert bool(source.averaging_of_weights([str(project / "train.py")])) == averages
