"""A mistake in a quantiser's adapter is reported as one, with its cause."""

TARGET = """
import audioref_conformance as ac
from audioref import VectorQuantizer

def mistake(name, change, layout="BDT"):
    def adapter(dim, size, data_init, revival):
        module = VectorQuantizer(dim, size, update="gradient")
        return change(module, {"module": module, "codebook": lambda: module.embedding.weight})
    adapter.__name__ = name
    return ac.quantizer(adapter, layout=layout, update="gradient", commitment=0.25)

subjects = [
    mistake("bare_module", lambda m, d: m),
    mistake("misspelt", lambda m, d: d | {"project": m}),
    mistake("tensor", lambda m, d: d | {"codebook": m.embedding.weight}),
    mistake("detached", lambda m, d: d | {"codebook": lambda: m.embedding.weight.detach()}),
    mistake("columns", lambda m, d: d | {"codebook": lambda: m.embedding.weight.T}),
    mistake("loss_second", lambda m, d: d | {"forward": lambda x: [m(x)[i] for i in (0, 2, 1)]}),
    mistake("values_only", lambda m, d: d | {"forward": lambda x: m(x).values}),
    mistake("unreduced", lambda m, d: d | {"forward": lambda x: (*m(x)[:2], x)}),
    mistake("layout", lambda m, d: d, layout="BTD"),
]
"""
CAUSES = {
    "bare_module": "returned VectorQuantizer; it needs module and codebook",
    "misspelt": "'project'",
    "tensor": "codebook must be a function",
    "detached": "is it detached?",
    "columns": "codebook() has shape (8, 5), but size=5",
    "loss_second": "second result must be the integer indices",
    "values_only": "forward returned Tensor",
    "unreduced": "must be a scalar loss",
    "layout": "must have size 8 on axis 1",
}


def test_each_mistake_is_an_error_that_names_its_cause(verdicts, tmp_path):
    target = tmp_path / "quantizer_mistakes.py"
    target.write_text(TARGET)
    reports = verdicts(target, only=["quantizer.nearest"])
    for name, cause in CAUSES.items():
        result = reports[name]["quantizer.nearest"]
        assert (result.status, cause in result.message) == ("error", True), result.message


MISFITS = """
import torch
import audioref_conformance as ac
from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain
from audioref_conformance.kinds.codes.residual_quantizer.faults import PlainStack

class Gumbel(Learned):
    def search(self, rows):
        logits = -torch.cdist(rows, self.codes)
        return (torch.nn.functional.gumbel_softmax(logits) if self.training else logits).argmax(1)

class Scrambles(Plain):
    def flatten(self, x):
        return x.mT.reshape(-1, x.shape[-1])

class GumbelStack(PlainStack):
    stage = Gumbel

def single(name, quantizer=Plain, change=lambda m: {}, update="ema"):
    def adapter(dim, size, data_init, revival):
        module = quantizer(dim, size)
        return {"module": module, "codebook": lambda: module.codes} | change(module)
    adapter.__name__ = name
    return ac.quantizer(adapter, layout="BTD", update=update, commitment=0.25)

def stack(name, quantizer=PlainStack, change=lambda m: {}):
    def adapter(dim, size, stages, dropout):
        module = quantizer(dim, size, stages, dropout)
        return {"module": module, "codebooks": lambda: [stage.codes for stage in module.stages]} | change(module)
    adapter.__name__ = name
    return ac.residual_quantizer(adapter, layout="BTD")

def with_indices(change):
    return lambda m: {"forward": lambda x: (x, change(m(x)[1]))}

subjects = [
    single("gumbel", Gumbel, update="gradient"),
    single("heads", change=with_indices(lambda indices: torch.stack([indices, indices], -1))),
    single("strided", change=with_indices(lambda indices: indices[:, ::2])),
    single("grouped", change=lambda m: {"codebook": lambda: m.codes.expand(2, -1, -1)}),
    single("no_codebook", change=lambda m: {"codebook": None}),
    single("levels", change=lambda m: {"codebook": lambda: torch.linspace(-1, 1, len(m.codes))[:, None]}),
    stack("gumbel_stack", GumbelStack),
    stack("grouped_stack", change=with_indices(lambda indices: torch.stack([indices, indices]))),
    stack("rates", change=with_indices(lambda indices: [indices[0, :, ::2], *indices[1:]])),
    single("merely_wrong", Scrambles),
]
"""


def test_a_design_that_does_not_fit_is_sent_to_the_tokenizer_kind_and_a_bug_is_not(verdicts, tmp_path):
    target = tmp_path / "misfits.py"
    target.write_text(MISFITS)
    reports = verdicts(target, only=["*.nearest", "*.sums_stages"], hints=False, shrink=False)
    assert reports.pop("merely_wrong")["quantizer.nearest"].status == "fail"
    for name, [result] in reports.items():
        assert (result.status, "use ac.tokenizer" in result.message) == ("error", True), f"{name}: {result.message}"
