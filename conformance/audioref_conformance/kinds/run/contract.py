"""The kind ``run``. It has no adapter: each of its requirements takes a ``Rehearsal``."""

from typing import Any, NoReturn

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.kinds.toolkit import Kind, Violation

_TEMPLATE = '''"""Run it with pytest. On the command line it is: audioref rehearse -- python train.py --out {out}"""

import audioref_conformance as ac


def test_the_training_script():
    # {out} is a new, empty folder. Leave resume_with out if the script finds its checkpoint by itself.
    report = ac.rehearse(["python", "train.py", "--out", "{out}"], resume_with=["--resume", "{checkpoint}"])
    assert report, [result.message for result in report.failures]
'''


class Hazard(Violation):
    """The evidence is too weak for a must, so the requirement fails as a should."""


class _WholeScript(Kind):
    @property
    def contract(self) -> str:
        return "It needs no adapter: `audioref rehearse -- COMMAND` runs the training command as it is."

    def __call__(self, *args: Any, **traits: Any) -> NoReturn:  # type: ignore[override]
        raise UsageError(f"ac.run decorates nothing. {self.contract} From Python, call ac.rehearse.")


KIND = _WholeScript(
    name="run",
    summary="A whole training script, which is run, stopped and resumed.",
    arguments=(),
    returns="",
    template=_TEMPLATE,
)
