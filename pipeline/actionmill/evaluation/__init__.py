"""The scorer that every model shares."""
