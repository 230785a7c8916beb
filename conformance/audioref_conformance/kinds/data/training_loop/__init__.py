"""What the kinds ``loader`` and ``pipeline`` share: all that can be told from the trace of a training loop."""
