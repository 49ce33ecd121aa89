"""Reads a dataset's videos and labels into a manifest, and splits them into an index."""
