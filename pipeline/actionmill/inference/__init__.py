"""Runs a saved model on videos, and exports it."""
