"""Datasets over audio files, annotation tables and indexed stores."""
