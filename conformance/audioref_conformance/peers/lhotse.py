"""Everything of Lhotse's: its bucketing sampler, its clip reader, and its datasets."""

from audioref_conformance.peers.lhotse_clips import *  # noqa: F403
from audioref_conformance.peers.lhotse_data import *  # noqa: F403
from audioref_conformance.peers.lhotse_sampler import *  # noqa: F403
