"""A DataLoader that shards, reshuffles and resumes exactly."""

from audioref.loading.build import build_dataloader
from audioref.loading.resumable import ResumableLoader

__all__ = ["ResumableLoader", "build_dataloader"]
