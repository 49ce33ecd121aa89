"""Optical flow: TV-L1 and Farneback, and its form in the cache."""
