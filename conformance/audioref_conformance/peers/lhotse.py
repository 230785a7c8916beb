"""Everything of Lhotse's: its bucketing sampler and its clip reader."""

from audioref_conformance.peers.lhotse_clips import *  # noqa: F403
from audioref_conformance.peers.lhotse_sampler import *  # noqa: F403
