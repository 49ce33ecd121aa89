"""Finds, by content alone, clips that show the same footage or were cut from one recording."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from actionmill.datasets.duplicates.fingerprints import find_copies
from actionmill.datasets.duplicates.neighbours import Pairs, find_nearest_pairs, project_features
from actionmill.video.signature import Signature

Signatures = NDArray[np.void]

_DIMENSIONS = 128  # of the colours, when searching the whole dataset

# Distances between the unit vectors of colours.
_NEAR_IDENTICAL_COLOURS = 0.4
_SAME_COLOURS = 0.6
_SIMILAR_COLOURS = 0.8
_SMALL_GROUP = 2  # clips
_ASPECT_TOLERANCE = 0.03

# Lengths are in the unit of a landmark's place.
_BEST_MATCHES = 60
_MATCH_ERROR = 0.016
_SPOT = 0.066
_MIN_SPOTS = 7
_MIN_SPREAD = 0.04
_MIN_EXTENT = 0.25


class ContentLinks(NamedTuple):
    copies: Pairs  # the same footage, perhaps resized or encoded anew
    same_source: Pairs  # apparently from one recording or scene; the copies are among them


def find_scene_links(signatures: Signatures, labels: Sequence[str]) -> Pairs:
    """Returns (n, 2) pairs of rows that seem to come from one recording, in any classes."""
    classes = np.unique(labels, return_inverse=True)[1]
    by_class = (np.flatnonzero(classes == each) for each in np.unique(classes))
    within = [rows[find_links(signatures[rows]).same_source] for rows in by_class]
    near = find_nearest_pairs(project_features(signatures["colours"], _DIMENSIONS))
    across = near[classes[near[:, 0]] != classes[near[:, 1]]]
    return np.concatenate([*within, _filter_pairs(_same_recording, signatures, across)])


def find_links(signatures: Signatures) -> ContentLinks:
    """Links the clips of one class, with enough pairs of rows to connect each source."""
    if len(signatures) < 2:
        return ContentLinks(np.empty((0, 2), np.intp), np.empty((0, 2), np.intp))
    copies = find_copies(signatures["fingerprint"])

    colours = signatures["colours"].astype(np.float32)
    near = find_nearest_pairs(colours)
    distances = np.array([np.linalg.norm(colours[one] - colours[other]) for one, other in near])
    links = np.concatenate([copies, near[distances < _SAME_COLOURS]])

    groups = _label_components(len(signatures), links)
    apart = near[groups[near[:, 0]] != groups[near[:, 1]]]
    links = np.concatenate([links, _filter_pairs(_same_place, signatures, apart)])

    closest_first = distances.argsort(kind="stable")
    similar = near[closest_first[distances[closest_first] < _SIMILAR_COLOURS]]
    guesses = _link_small_groups(
        _filter_pairs(_same_shape, signatures, similar), _label_components(len(signatures), links)
    )
    return ContentLinks(copies, np.unique(np.concatenate([links, guesses]), axis=0))


def _filter_pairs(
    check: Callable[[Signature, Signature], bool], signatures: Signatures, pairs: Pairs
) -> Pairs:
    return pairs[[check(signatures[one], signatures[other]) for one, other in pairs]]


def _label_components(count: int, links: Pairs) -> NDArray[np.int32]:
    graph = coo_array((np.ones(len(links)), links.T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _link_small_groups(pairs: Pairs, groups: NDArray[np.int32]) -> Pairs:
    """Returns, for each small group, the first pair that links it to another.

    Weak matches are common: all of them together would chain a large class into one group.
    """
    leaving = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    found, first_mention = np.unique(groups[leaving], return_index=True)
    return leaving[first_mention[np.bincount(groups)[found] <= _SMALL_GROUP] // 2]


def _same_recording(one: Signature, other: Signature) -> bool:
    """The test across classes, which is stricter since a whole dataset has more chance matches."""
    distance = np.linalg.norm(one["colours"].astype(np.float32) - other["colours"])
    if distance >= _SIMILAR_COLOURS or not _same_shape(one, other):
        return False
    return bool(distance < _NEAR_IDENTICAL_COLOURS) or _same_place(one, other)


def _same_shape(one: Signature, other: Signature) -> bool:
    return bool(abs(np.log(one["aspect"] / other["aspect"])) < _ASPECT_TOLERANCE)


def _same_place(one: Signature, other: Signature) -> bool:
    """Whether one pan and zoom of the camera explains matching landmarks across the frame."""
    places = _matched_places(one, other)
    if places.shape[1] < _MIN_SPOTS:
        return False
    move, fits = cv2.estimateAffinePartial2D(
        places[0], places[1], ransacReprojThreshold=_MATCH_ERROR, maxIters=300, refineIters=0
    )
    if move is None or not 0.5 < move[0, 0] < 2 or abs(move[0, 1]) > 0.4 * move[0, 0]:
        return False
    return all(map(_cover_a_scene, places[:, fits.ravel() > 0]))


def _matched_places(one: Signature, other: Signature) -> NDArray[np.float32]:
    """Places (2, n, 2), in either clip, of the landmarks that are each other's best match."""
    ours, theirs = (each["landmarks"][: each["landmark_count"]] for each in (one, other))
    if not (len(ours) and len(theirs)):
        return np.empty((2, 0, 2), np.float32)
    # With bits as ±1, one matrix product ranks all pairs by Hamming distance.
    our_bits, their_bits = (
        2 * np.unpackbits(each["look"], axis=1).astype(np.float32) - 1 for each in (ours, theirs)
    )
    agreement = our_bits @ their_bits.T
    columns = agreement.argmax(1)
    best = agreement[np.arange(len(ours)), columns]
    rows = np.flatnonzero(best == agreement.max(0)[columns])
    rows = rows[np.sort(np.unique(columns[rows], return_index=True)[1])]
    rows = rows[np.argsort(-best[rows], kind="stable")[:_BEST_MATCHES]]
    columns = columns[rows]
    return np.array([ours["place"][rows], theirs["place"][columns]], np.float32)


def _cover_a_scene(places: NDArray[np.float32]) -> bool:
    """Whether (n, 2) places spread over the frame, unlike matches on a logo or a caption."""
    spots = np.unique(places // _SPOT, axis=0) * _SPOT  # a landmark recurs in several frames
    spread = np.median(np.abs(spots - np.median(spots, axis=0)), axis=0)
    if len(spots) < _MIN_SPOTS or spread.min() <= _MIN_SPREAD:
        return False
    inner = np.sort(spots, axis=0)[1:-1]  # the outermost may have matched by chance
    return bool(np.ptp(inner, axis=0).max() > _MIN_EXTENT)
