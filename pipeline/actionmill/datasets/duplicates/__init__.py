"""Finds near-duplicates, and clips that come from the same source video."""
