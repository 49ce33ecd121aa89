"""Typed settings, and reading them from params.yaml."""
