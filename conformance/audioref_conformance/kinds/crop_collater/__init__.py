"""Collaters that cut a random, frame-aligned crop out of each recording."""
