"""Everything of librosa's: its mel spectrogram and its clip reader."""

from audioref_conformance.peers.librosa_clips import *  # noqa: F403
from audioref_conformance.peers.librosa_mel import *  # noqa: F403
