"""What ``sampler``, ``batch_sampler``, ``loader`` and ``pipeline`` share: each deals a dataset out to the ranks."""
