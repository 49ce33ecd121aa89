"""Shortlists the pairs of clips that are worth comparing, in memory linear in their number."""

import math

import numpy as np
from numpy.typing import NDArray

Pairs = NDArray[np.intp]  # (n, 2) rows
Vectors = NDArray[np.float32 | np.float64]  # (clips, dimensions)

_NEIGHBOURS = 16
_BLOCK = 1024  # rows that are converted to floats at once


def project_features(
    features: NDArray[np.uint8 | np.float16], dimensions: int
) -> NDArray[np.float64]:
    """Maps (clips, ...) to (clips, dimensions) by a fixed random projection.

    Distances between clips are roughly kept, up to a common factor.
    """
    size = math.prod(features.shape[1:])
    directions = np.random.default_rng(0).standard_normal((size, dimensions))
    vectors = np.empty((len(features), dimensions))
    for start in range(0, len(features), _BLOCK):
        block = np.s_[start : start + _BLOCK]
        vectors[block] = features[block].reshape(-1, size) @ directions
    return vectors


def find_nearest_pairs(vectors: Vectors, others: Vectors | None = None) -> Pairs:
    """Returns (n, 2) pairs of a row of `vectors` and one of its nearest rows of `others`.

    Without `others` the rows are paired with each other: each pair once, the smaller row first.
    """
    from sklearn.neighbors import NearestNeighbors  # slow to import

    count = min(_NEIGHBOURS, len(vectors) - 1 if others is None else len(others))
    if count < 1 or not len(vectors):
        return np.empty((0, 2), np.intp)
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    if others is None:
        nearest = search.fit(vectors).kneighbors(return_distance=False)
    else:
        nearest = search.fit(others).kneighbors(vectors, return_distance=False)
    pairs = np.column_stack([np.arange(len(vectors)).repeat(count), nearest.ravel()])
    return np.unique(np.sort(pairs), axis=0) if others is None else pairs
