"""What a dataset must do."""

from audioref_conformance.kinds.data.dataset.requirements import contents, crops, files, identity, workers

__all__ = ["contents", "crops", "files", "identity", "workers"]
