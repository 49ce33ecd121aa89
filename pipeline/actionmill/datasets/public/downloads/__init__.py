"""Downloads and unpacks the public datasets."""
