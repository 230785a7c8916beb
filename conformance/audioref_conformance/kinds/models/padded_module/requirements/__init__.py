"""What a module that takes a padded batch must do."""

from audioref_conformance.kinds.models.padded_module.requirements import batches, normalisers

__all__ = ["batches", "normalisers"]
