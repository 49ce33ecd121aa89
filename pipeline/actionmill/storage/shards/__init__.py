"""The HDF5 cache format: one writer, one reader."""
