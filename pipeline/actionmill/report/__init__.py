"""Reports, built from saved scores alone."""
