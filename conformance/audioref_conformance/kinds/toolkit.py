"""What our kinds are written with. They can't import it from ``audioref_conformance``, which exports them too."""

from pathlib import Path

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
    "template_beside",
    "trait",
]


def template_beside(contract: str) -> str:
    """The text of the template.py that lies beside the file ``contract``."""
    return Path(contract).with_name("template.py").read_text(encoding="utf-8")
