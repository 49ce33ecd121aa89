"""Decoding, compression and optical flow: arrays in, arrays out."""
