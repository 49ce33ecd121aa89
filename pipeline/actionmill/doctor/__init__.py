"""`actionmill doctor`. It starts with only torch installed, and skips what needs more."""
