"""What the kinds ``dataset`` and ``pipeline`` share: files that tell which they are, and reading that off an item."""
