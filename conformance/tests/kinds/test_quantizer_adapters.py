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
