"""The contract of a stack collater."""

from audioref_conformance.kinds.data.stack_collater.driver import stacked
from audioref_conformance.kinds.data.stack_collater.traits import StackCollaterTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="stack_collater",
    summary="Stacks items of one shape, leaving out those that couldn't be read.",
    arguments=("items",),
    returns="`(clips, ids)`, stacked from the items, each of which is `(clip, id)` or None",
    smoke=lambda trial: stacked(trial, [True, True, True]),
    traits=StackCollaterTraits,
    template=template_beside(__file__),
)
