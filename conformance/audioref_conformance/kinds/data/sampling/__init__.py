"""What the kinds ``sampler`` and ``batch_sampler`` share."""
