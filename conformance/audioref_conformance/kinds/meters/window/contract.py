"""The contract of a running mean."""

from audioref_conformance.kinds.meters.traits import MeterTraits, MeterTrial
from audioref_conformance.kinds.meters.window.driver import Window
from audioref_conformance.kinds.toolkit import Kind, require_attributes, template_beside


def smoke(trial: MeterTrial) -> None:
    window = Window(trial, 3)
    window.add(1.0)
    require_attributes(window.subject, "average")
    window.average()


KIND = Kind(
    name="window",
    summary="Keeps the mean of the last few numbers, for logging.",
    arguments=("size",),
    returns=(
        "an object with `append(x)` and `average`, optionally with a `weight` for `append`, the window's `sum` and "
        "`count`, and `reset()`"
    ),
    smoke=smoke,
    traits=MeterTraits,
    template=template_beside(__file__),
)
