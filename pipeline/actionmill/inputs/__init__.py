"""The kinds of input that a model can declare, from cached frames to batches."""
