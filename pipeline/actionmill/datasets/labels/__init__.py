"""Reads the labels of a user's dataset, with one reader for each format."""
