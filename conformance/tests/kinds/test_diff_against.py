"""Two subjects of one kind, compared from the same weights."""

import os
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import audioref
import audioref_conformance as ac
from audioref_conformance.engine.difference import answer_other, judge_difference
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import plan_subjects
from audioref_conformance.engine.runner import SubjectRunner
from audioref_conformance.engine.sending import pickle_subjects
from audioref_conformance.engine.targets import Target
from audioref_conformance.engine.trial import Trial


def compared_in_this_process(subject, other):
    def ask(request, call):
        return answer_other(Trial(other, Options("quick"), supervisor), call)

    supervisor = SimpleNamespace(announce=lambda example: None, ask=ask)
    with torch.random.fork_rng(devices=[]):
        return judge_difference(Trial(subject, Options("quick"), supervisor), other.name)


@pytest.fixture
def compared(session, run_settings):
    def compare(*subjects):
        plan, against = plan_subjects(Target("", pickle_subjects(subjects), ((__name__, __file__),)), subjects)
        with SubjectRunner(session, plan, Options("quick", **run_settings)) as runner:
            return runner.compare(against)

    return compare


def loss(function):
    return ac.audio_loss(lambda: function, length=2048)


def half_the_gradient(x):
    return x.detach() + (x - x.detach()) / 2


class Spectral(nn.Module):
    def __init__(self, window):
        super().__init__()
        self.register_buffer("window", window(256))

    def forward(self, estimate, target):
        spectra = (
            torch.stft(x.to(self.window), 256, window=self.window, return_complex=True) for x in (estimate, target)
        )
        return F.l1_loss(*((each.abs() + 1e-5).log() for each in spectra))


def pointwise(finish=lambda y: y):
    @ac.padded_module(layout="BDT", width=4)
    def adapter():
        layer = nn.Conv1d(4, 6, 1)
        return lambda x, lengths: (finish(layer(x)), lengths)

    return adapter


def linear(*layers):
    @ac.padded_module(layout="BTD", width=4)
    def adapter():
        model = nn.Sequential(nn.Identity(), nn.Linear(4, 6), *(layer() for layer in layers))
        return lambda x, lengths: model(x)

    return adapter


def tokenizer(finish=lambda y: y):
    @ac.tokenizer(layout="BDT", width=8)
    def adapter():
        module = audioref.VectorQuantizer(8, 16)
        parts = {"module": module, "encode": module.encode, "decode": module.decode}
        return parts | {"forward": lambda x: finish(module(x)[0])}

    return adapter


class PlainQuantizer(nn.Module):
    def __init__(self, dim, size, commitment):
        super().__init__()
        self.codes, self.commitment = nn.Parameter(torch.randn(size, dim)), commitment

    def forward(self, x):
        indices = torch.cdist(x, self.codes).argmin(1)
        chosen = self.codes[indices]
        loss = self.commitment * F.mse_loss(x, chosen.detach()) + F.mse_loss(chosen, x.detach())
        return x + (chosen - x).detach(), indices, loss


def plain_quantizer(commitment):
    @ac.quantizer(layout="ND", update="gradient", commitment=commitment)
    def adapter(dim, size, data_init, revival):
        module = PlainQuantizer(dim, size, commitment)
        return {"module": module, "codebook": lambda: module.codes}

    return adapter


def reference(kind, name):
    return next(subject for subject in kind.references if subject.name == name)


def residual(decay):
    @ac.residual_quantizer(layout="BDT")
    def adapter(dim, size, stages, dropout):
        module = audioref.ResidualVQ(dim, size, stages, decay=decay, kmeans_iters=2)
        return {"module": module, "codebooks": lambda: [stage.embedding.weight for stage in module.stages]}

    return adapter


HANN = loss(Spectral(torch.hann_window))
CASES = {
    "a loss in float64": (loss(Spectral(torch.hann_window).double()), HANN, "pass", ""),
    "another window": (loss(Spectral(torch.hamming_window)), HANN, "fail", "the loss is"),
    "another gradient": (loss(lambda x, y: F.l1_loss(half_the_gradient(x), y)), loss(F.l1_loss), "fail", "gradient"),
    "one module twice": (pointwise(), pointwise(), "pass", ""),
    "other names and layout": (linear(), pointwise(), "pass", "paired in order"),
    "another activation": (linear(nn.Tanh), pointwise(), "fail", "row 0"),
    "a module's gradient": (pointwise(half_the_gradient), pointwise(), "fail", "gradient"),
    "more parameters": (linear(lambda: nn.Linear(6, 6)), pointwise(), "not_applicable", "load the same weights"),
    "one tokeniser twice": (tokenizer(), tokenizer(), "pass", ""),
    "a tokeniser's gradient": (tokenizer(half_the_gradient), tokenizer(), "fail", "gradient"),
    "the reference": (reference(ac.quantizer, "vector_quantizer_gradient"), plain_quantizer(0.25), "pass", ""),
    "an implicit loss": (reference(ac.quantizer, "vq"), plain_quantizer(0.25), "pass", ""),
    "another commitment": (reference(ac.quantizer, "vq"), plain_quantizer(1), "fail", "gradient of the input"),
    "one stack twice": (residual(0.9), residual(0.9), "pass", ""),
    "another decay": (residual(0.8), residual(0.9), "fail", "the codes after the call"),
}


@pytest.mark.parametrize(("subject", "other", "status", "words"), CASES.values(), ids=CASES)
def test_only_a_true_difference_is_reported(subject, other, status, words):
    outcome = compared_in_this_process(subject, other)
    assert (outcome.status, words in outcome.message) == (status, True), outcome.message


KEPT = {}


def cached(key, value):
    """Whoever asks first decides, as with a module-level cache under too short a key."""
    return KEPT.setdefault(key, value)


def scaled_loss(gain):
    return loss(lambda x, y: cached("gain", gain) * F.l1_loss(x, y))


def window(extra):
    return ac.window(lambda size: audioref.ValueWindow(size + cached("extra", extra)))


def mel(power):
    return ac.log_mel(lambda *settings: audioref.LogMel(*settings, power=cached("power", power)))


@pytest.mark.parametrize("subject", [scaled_loss, window, mel])
def test_one_subjects_cache_does_not_hide_the_others_difference(subject, compared):
    outcome = compared(subject(2), subject(1))
    assert (outcome.status, "largest difference" in outcome.message) == ("fail", True)


def test_one_subjects_global_setting_does_not_make_the_other_differ(compared):
    def flushes_denormals():
        torch.set_flush_denormal(True)
        return F.l1_loss

    def needs_denormals():
        return lambda x, y: F.l1_loss(x, y) * (torch.tensor(1e-30) * 1e-10 > 0)

    subjects = [ac.audio_loss(adapter, length=2048) for adapter in (flushes_denormals, needs_denormals)]
    assert compared(*subjects).status == "pass"


@pytest.mark.parametrize(("end", "words"), [(lambda: 1 / 0, "raised ZeroDivisionError"), (os.abort, "crashed")])
def test_the_other_subject_is_named_when_it_ends_on_an_input(end, words, compared):
    def brittle():
        return lambda x, y: end() if len(x) == 3 else F.l1_loss(x, y)

    outcome = compared(loss(F.l1_loss), ac.audio_loss(brittle, length=2048))
    assert (outcome.status, outcome.example) == ("fail", "batch='three items'")
    assert outcome.message.startswith(f"brittle: {words}")


def test_each_subject_has_its_own_ranks(compared):
    kind = ac.Kind("constant", "Gives a number.", (), "a number")
    kind.baseline(tolerance=0)(lambda trial: (trial.on_ranks(lambda on_a_rank: on_a_rank.call(), 1), None))
    outcome = compared(kind(lambda: 2), kind(lambda: 1))
    assert (outcome.status, outcome.message.partition("\n")[0]) == ("fail", "output[0] is 2, <lambda>'s 1")
