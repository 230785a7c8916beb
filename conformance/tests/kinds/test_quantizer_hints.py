"""A wrong trait, a missing hook or an undeclared feature draws a hint that names it. A bug draws none."""

import runpy
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import audioref_conformance as ac
from audioref import ResidualVQ
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.trial import Trial
from audioref_conformance.kinds.codes.quantizer import hints, reference
from audioref_conformance.kinds.codes.residual_quantizer import hints as stack_hints, reference as stack_reference

SOUND_FILES = Path(__file__).parents[1] / "sound"
SOUND = {
    f"{kind}.{name}": subject
    for kind in ("quantizer", "residual_quantizer")
    for name, subject in runpy.run_path(str(SOUND_FILES / f"{kind}.py")).items()
    if isinstance(subject, ac.Subject)
}

REFERENCE, STACKS = "kinds.codes.quantizer.reference", "kinds.codes.residual_quantizer.reference"
PEER = "peers.vector_quantize_pytorch"
# By name: a sound subject, the traits that are changed, a requirement that then fails, and the right value.
MISDECLARED = {
    "layout": (REFERENCE, "vector_quantizer_ema", {"layout": "BTD"}, "nearest", "'BDT'"),
    "update": (REFERENCE, "vector_quantizer_ema", {"update": "gradient"}, "nearest", "'ema'"),
    "update_ema": (REFERENCE, "vq", {"update": "ema", "patience": 50}, "ema_update", "'gradient'"),
    "metric": (REFERENCE, "vq", {"metric": "cosine"}, "keeps_live_codes", "'euclidean'"),
    "gradient": (REFERENCE, "vq", {"gradient": "rotation"}, "straight_through", "'straight_through'"),
    "layout_stack": (STACKS, "residual_vq_gradient", {"layout": "BDT"}, "sums_stages", "'BTD'"),
    "metric_stack": (STACKS, "residual_vq_gradient", {"metric": "cosine"}, "sums_stages", "'euclidean'"),
    "dropout_stack": ("sound", "factorised", {"dropout": "never"}, "sums_stages", "'always'"),
    "layout_peer": (PEER, "vector_quantize", {"layout": "ND"}, "mask", "'BTD'"),
    "metric_peer": (PEER, "vector_quantize_cosine", {"metric": "euclidean"}, "ema_update", "'cosine'"),
    "gradient_peer": (PEER, "residual_vq", {"gradient": "straight_through"}, "straight_through", "'rotation'"),
}
TARGET = """
import importlib, runpy

subjects = []
for name, (module, original, changed, _, _) in {cases}.items():
    if module == "sound":
        right = runpy.run_path({sound!r})[original]
    else:
        right = getattr(importlib.import_module("audioref_conformance." + module), original)
    adapter = lambda a, b, c, d, right=right: right(a, b, c, d)
    adapter.__name__ = name
    subjects.append(right.kind(adapter, **{{**right.traits, **changed}}))
del right
"""


@pytest.fixture(scope="module")
def misdeclared(tmp_path_factory):
    has_peer = find_spec("vector_quantize_pytorch")
    cases = {name: case for name, case in MISDECLARED.items() if has_peer or case[0] != PEER}
    target = tmp_path_factory.mktemp("hints") / "misdeclared.py"
    target.write_text(TARGET.format(cases=cases, sound=str(SOUND_FILES / "residual_quantizer.py")))
    return target


@pytest.mark.parametrize("name", MISDECLARED)
def test_a_wrong_trait_draws_the_right_value(name, misdeclared, verdicts):
    module, _, changed, requirement, right = MISDECLARED[name]
    if module == PEER and not find_spec("vector_quantize_pytorch"):
        pytest.skip("needs vector-quantize-pytorch")
    [result] = verdicts(misdeclared, only=[f"*.{requirement}"], subjects=[name], shrink=False)[name]
    assert result.status in ("fail", "error")
    assert result.hint.startswith(f"passes with {next(iter(changed))}={right}")


def test_no_hint_explains_a_swapped_weight(verdicts):
    only = ["*.commitment_gradient", "*.codebook_gradient"]
    [report] = verdicts("faults:quantizer", only=only, subjects=["WeightOnTheWrongTerm"], shrink=False).values()
    assert [(result.status, result.hint) for result in report] == [("fail", "")] * 2


def ask(hint, subject, without=(), adapter=None):
    """What ``hint`` says of ``subject`` when some of its traits or hooks are left out."""

    def stripped(*args):
        return {key: hook for key, hook in (adapter or subject)(*args).items() if key not in without}

    traits = {name: subject.traits[name] for name in subject.declared if name not in without}
    trial = Trial(subject.kind(stripped, **traits), Options(), Mock())
    trial.seed_global_rngs(0)
    return hint(trial)


FEATURES = {
    "quantizer": {"data_init": hints.starts_from_data, "revival": hints.revives_codes, "mask": hints.takes_a_mask},
    "residual_quantizer": {"dropout": stack_hints.drops_stages, "mask": stack_hints.takes_a_mask},
}
SUBJECTS = {**SOUND, **{each.name: each for each in ac.quantizer.references + ac.residual_quantizer.references}}


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_feature_is_named_just_where_there_is_one(name):
    subject = SUBJECTS[name]
    for trait, hint in FEATURES[subject.kind.name].items():
        value = subject.traits[trait]
        expected = f"behaves as if {trait}={value!r}: declare it to turn this check on"
        assert ask(hint, subject, [trait]) == (None if value in ("never", False) else expected)


def test_a_feature_that_ignores_its_argument_is_always_on():
    def always(dim, size, data_init, revival):
        return reference.vq(dim, size, True, True)

    assert "data_init='always'" in ask(hints.starts_from_data, reference.vq, ["data_init"], always)
    assert "revival='always'" in ask(hints.revives_codes, reference.vq, ["revival"], always)


HOOK_HINTS = {
    "quantizer": [hints.lacks_project_in, hints.lacks_project_out],
    "residual_quantizer": [
        stack_hints.lacks_a_layer_on_the_way_in,
        stack_hints.lacks_a_layer_on_the_way_out,
        stack_hints.never_trains,
        stack_hints.has_no_loss,
    ],
}


def test_no_hook_is_asked_of_a_subject_that_has_all_of_its_own():
    for subject in [*SUBJECTS.values(), *ac.quantizer.faults, *ac.residual_quantizer.faults]:
        if not subject.traits.get("loss_free") and not subject.traits.get("inference_only"):
            assert not [said for hint in HOOK_HINTS[subject.kind.name] if (said := ask(hint, subject))], subject


def test_state_that_a_checkpoint_lacks_is_named_with_the_hook_that_rebuilds_it():
    def counting(*args, **hooks):
        returned = reference.vector_quantizer_ema(*args)
        returned["module"].register_forward_hook(lambda module, *_: setattr(module, "usage", torch.ones(2)))
        return returned | hooks

    subject = reference.vector_quantizer_ema
    assert ask(hints.lacks_after_load, subject) is None
    said = ask(hints.lacks_after_load, subject, adapter=counting)
    assert "doesn't restore usage" in said
    assert "after_load" in said
    assert ask(hints.lacks_after_load, subject, adapter=lambda *args: counting(*args, after_load=dict)) is None


class Wrapped(nn.Module):
    """Layers that keep the size, round a quantiser or a stack."""

    def __init__(self, inner):
        super().__init__()
        self.enter, self.inner = nn.Sequential(nn.Conv1d(8, 8, 1), nn.Tanh()), inner
        self.leave = nn.Conv1d(8, 8, 1)

    def forward(self, x):
        values, indices, loss = self.inner(self.enter(x))
        return self.leave(values), indices, loss.sum()


def test_layers_that_keep_the_size_are_named():
    def single(dim, size, data_init, revival):
        inner = reference.vector_quantizer_gradient(dim, size, True, False)
        return inner | {"module": Wrapped(inner["module"])}

    def stack(dim, size, stages, dropout):
        module = Wrapped(ResidualVQ(dim, size, stages))
        return {"module": module, "codebooks": lambda: [stage.embedding.weight for stage in module.inner.stages]}

    one, many = reference.vector_quantizer_gradient, stack_reference.residual_vq_ema
    assert "'enter': supply project_in" in ask(hints.lacks_project_in, one, adapter=single)
    assert "'leave': supply project_out" in ask(hints.lacks_project_out, one, adapter=single)
    assert "'enter': supply before_stages" in ask(stack_hints.lacks_a_layer_on_the_way_in, many, adapter=stack)
    assert "'leave': supply after_stages" in ask(stack_hints.lacks_a_layer_on_the_way_out, many, adapter=stack)


def test_steps_that_are_no_submodules_are_described():
    sphere = SOUND["quantizer.on_the_sphere"]

    def raw_codebook(*args):
        returned = sphere(*args)
        return returned | {"codebook": lambda: returned["module"].raw}

    def mixed(*args):
        returned, weight = reference.vector_quantizer_gradient(*args), torch.randn(8, 8, 1)
        call = lambda x: (F.conv1d((result := returned["module"](x))[0], weight), *result[1:])  # noqa: E731
        return returned | {"forward": call}

    assert "normalised first: supply project_in" in ask(hints.lacks_project_in, sphere, ["project_in"])
    assert "return them normalised" in ask(hints.lacks_project_out, sphere, adapter=raw_codebook)
    assert "linear map" in ask(hints.lacks_project_out, reference.vector_quantizer_gradient, adapter=mixed)


@pytest.mark.parametrize(
    ("kind", "inward", "outward"), [("quantizer", "down", "up"), ("residual_quantizer", "down.0", "up.0")]
)
def test_the_first_call_names_layers_that_change_the_size(kind, inward, outward):
    with pytest.raises(ac.AdapterError, match=f"'{inward}': supply project_in.*\n.*'{outward}': supply project_out"):
        ask(getattr(ac, kind).smoke, SOUND[f"{kind}.factorised"], ["project_in", "project_out"])


def test_a_stack_that_does_less_is_told_the_trait():
    assert "inference_only=True" in ask(
        stack_hints.never_trains, SOUND["residual_quantizer.tokens_only"], ["inference_only"]
    )
    assert "loss_free=True" in ask(stack_hints.has_no_loss, SOUND["residual_quantizer.without_a_loss"], ["loss_free"])
