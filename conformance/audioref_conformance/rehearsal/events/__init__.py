"""What the recorder tells of a process. Tensors appear as digests, and places in the user's code as ``file:line``.

A *step* is one call of an optimiser's ``step``. An *update* is a round of the training loop: the number of updates is
the most steps that any one optimiser has taken.
"""

# ruff: noqa: F403
from audioref_conformance.rehearsal.events.base import *
from audioref_conformance.rehearsal.events.data import *
from audioref_conformance.rehearsal.events.models import *
from audioref_conformance.rehearsal.events.process import *
from audioref_conformance.rehearsal.events.state import *
from audioref_conformance.rehearsal.events.training import *
