"""Scoring, fusion, metrics and significance tests, shared by every model."""
