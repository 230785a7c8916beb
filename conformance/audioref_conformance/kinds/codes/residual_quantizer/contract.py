"""The contract of a residual quantiser."""

from torch import Tensor

from audioref_conformance.kinds.codes.driver import of_a_telling_size
from audioref_conformance.kinds.codes.other_designs import refuse_a_grid, refuse_sampled_codes
from audioref_conformance.kinds.codes.residual_quantizer.driver import Stack
from audioref_conformance.kinds.codes.residual_quantizer.projections import expect_equal_widths
from audioref_conformance.kinds.codes.residual_quantizer.traits import ResidualQuantizerTraits, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, template_beside


def smoke(trial: ResidualQuantizerTrial) -> None:
    stack = of_a_telling_size(lambda size: Stack(trial, 3, size))
    first = stack.warm_up().after[0]
    if trial.traits.inference_only and (first == first[0]).all():
        raise AdapterError("all codes are equal, as they may be before weights are loaded: fill them with noise")
    refuse_a_grid(first)
    refuse_sampled_codes(stack, lambda: Stack(trial, 3, stack.size), _first_indices)
    expect_equal_widths(stack, first)


def _first_indices(stack: Stack, x: Tensor) -> Tensor:
    return stack.call(x).indices[:1].T.double()


KIND = Kind(
    name="residual_quantizer",
    summary="A stack of vector quantisers, each coding what the earlier ones left.",
    arguments=("dim", "size", "stages", "dropout"),
    returns="a dict with `module` and `codebooks`; optionally `forward`, `decode`, `project_in`, `project_out`, "
    "`before_stages`, `after_stages`, `after_step` and `after_load`",
    smoke=smoke,
    traits=ResidualQuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=template_beside(__file__),
)
