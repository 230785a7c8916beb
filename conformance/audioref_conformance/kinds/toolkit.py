"""What ``audioref_conformance`` exports for writing kinds. Ours import it from here, since it exports them too."""

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import AdapterError, NotApplicable, Skipped, Violation
from audioref_conformance.engine.explore import Machine
from audioref_conformance.engine.kind import Kind
from audioref_conformance.engine.traits import Traits, trait
from audioref_conformance.engine.trial import Trial
from audioref_conformance.expectations import (
    as_tensor,
    brief,
    expect,
    expect_close,
    must_raise,
    need,
    require_attributes,
)

__all__ = [
    "AdapterError",
    "Chart",
    "Kind",
    "Machine",
    "NotApplicable",
    "Skipped",
    "Traits",
    "Trial",
    "Violation",
    "as_tensor",
    "brief",
    "expect",
    "expect_close",
    "must_raise",
    "need",
    "require_attributes",
    "trait",
]
