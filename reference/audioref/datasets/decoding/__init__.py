"""Reading windows of audio files. A position comes from counted samples, never from a header or an unverified seek."""
