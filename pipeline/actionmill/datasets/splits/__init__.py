"""Assigns clips to the training, validation and test subsets."""
