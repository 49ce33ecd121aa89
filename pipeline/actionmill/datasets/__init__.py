"""Each layout of videos and labels becomes the one manifest and the one index."""
