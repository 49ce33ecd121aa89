"""The `actionmill` command: one file for each group of commands."""
