"""Everything of librosa's: its mel spectrogram, its clip reader and its resampler."""

from audioref_conformance.peers.librosa_clips import *  # noqa: F403
from audioref_conformance.peers.librosa_mel import *  # noqa: F403
from audioref_conformance.peers.librosa_resampler import *  # noqa: F403
