"""From cached frames to batches: sampling, augmentation and torch datasets."""
