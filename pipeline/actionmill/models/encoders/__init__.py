"""Frozen encoders, which turn a clip into feature vectors."""
