"""What is built from what, and what is stale. Imports no torch."""
