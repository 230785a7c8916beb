"""What the kinds ``dataset`` and ``pipeline`` share: reading items that are made from the files of a corpus."""
