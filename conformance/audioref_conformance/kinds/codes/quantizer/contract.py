"""The contract of a quantiser."""

from audioref_conformance.kinds.codes.driver import USE_TOKENIZER, noise, of_a_telling_size
from audioref_conformance.kinds.codes.other_designs import refuse_a_grid, refuse_sampled_codes
from audioref_conformance.kinds.codes.quantizer.driver import Driver
from audioref_conformance.kinds.codes.quantizer.projections import expect_equal_widths
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTraits, QuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def smoke(trial: QuantizerTrial) -> None:
    quantizer = of_a_telling_size(lambda size: Driver(trial, size=size))
    size, x = quantizer.size, noise(-1, 8 * quantizer.size, 8)
    indices = quantizer.run(quantizer.laid_out(x))[1]
    quantizer.after_step()
    if indices.numel() != len(x):
        raise AdapterError(
            f"{len(x)} vectors give indices of shape {tuple(indices.shape)}, not one each. If they are stages, use "
            f"ac.residual_quantizer; if groups, heads or another frame rate, {USE_TOKENIZER}"
        )
    codebook = quantizer.codebook()
    if trial.traits.update != "frozen":
        refuse_a_grid(codebook)
    refuse_sampled_codes(quantizer, lambda: Driver(trial, size=size), lambda each, x: each.call(x).values.detach())
    expect_equal_widths(quantizer, codebook)
    if trial.traits.update == "gradient" and not quantizer.codebook_parameters():
        raise AdapterError("update='gradient', but codebook() depends on no parameter of the module: is it detached?")


KIND = Kind(
    name="quantizer",
    summary="A vector quantiser with one codebook, which learns by gradient or by moving average.",
    arguments=("dim", "size", "data_init", "revival"),
    returns="a dict with `module` and `codebook`; optionally `forward`, `project_in`, `project_out`, "
    "`after_step` and `after_load`",
    smoke=smoke,
    traits=QuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=template_beside(__file__),
)
