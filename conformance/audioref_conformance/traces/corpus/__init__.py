"""The made corpus: files that tell which they are, and reading that off a wave or its features."""
