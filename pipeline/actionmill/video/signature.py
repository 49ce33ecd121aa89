"""A small record of what a video shows, by which its copies and near-duplicates are found."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.video.packets import PackedVideo, read_rgb
from actionmill.video.sampling import duration, spread

Frames = NDArray[np.uint8]  # RGB (T, H, W, 3)
Signature = np.void  # one record of SIGNATURE

_FRAMES = 8
_THUMBNAIL_FRAMES = np.s_[::2]
_THUMBNAIL = (16, 16)
_BLACK = 28  # the brightest that a compressed black border gets

_COLOUR_PICTURE = (64, 48)
_HSV_BINS = (18, 6, 4)
_HSV_RANGES = (180, 256, 256)
_COLOURS = int(np.prod(_HSV_BINS))
_BANDS = 3

_LANDMARK_FRAMES = [0, _FRAMES // 2, _FRAMES // 2, _FRAMES - 1]
_LANDMARKS_PER_FRAME = 130
# Each frame is searched at the area of such a square. Unequal sizes let a zoomed view match.
_LANDMARK_SIDES = (128, 96, 70, 128)
_LANDMARK_PATCH, _LANDMARK_MARGIN, _LANDMARK_SPACING = 21, 6, 4  # pixels
_FAINT = 1e-4  # a weaker corner may be one of the codec's blocks, which lie alike in all videos

_LANDMARK = np.dtype(
    [
        ("place", "<f2", 2),  # x and y, in sides of a square of the frame's area
        ("look", "u1", 32),  # an upright ORB descriptor
    ]
)
# Enough to recognise a copy. It is stored with indexes and models, so a change needs a new format.
FINGERPRINT = np.dtype(
    [
        ("seconds", "<f4"),
        ("thumbnails", "u1", (_FRAMES // 2, *_THUMBNAIL, 3)),  # RGB, spread over the video
    ]
)
SIGNATURE = np.dtype(
    [
        ("fingerprint", FINGERPRINT),
        # The rest describes the frame inside any black borders.
        ("aspect", "<f4"),
        ("colours", "<f2", (_BANDS + 2) * _COLOURS),  # a unit vector
        ("landmark_count", "<u2"),
        ("landmarks", _LANDMARK, len(_LANDMARK_FRAMES) * _LANDMARKS_PER_FRAME),
    ]
)


def fingerprint(video: PackedVideo) -> np.void:
    """One record of FINGERPRINT, at a small part of a signature's cost."""
    frames = read_rgb(video, spread(video.times, _FRAMES)[_THUMBNAIL_FRAMES])
    return np.void((duration(video.times), _resized(frames, _THUMBNAIL)), FINGERPRINT)


def signature(video: PackedVideo) -> Signature:
    """All but the fingerprint, which the index has already."""
    frames = read_rgb(video, spread(video.times, _FRAMES))
    inner = _without_borders(frames)
    landmarks = np.concatenate([*map(_landmarks, inner[_LANDMARK_FRAMES], _LANDMARK_SIDES)])
    record = np.zeros(1, SIGNATURE)[0]
    record["aspect"] = inner.shape[2] / inner.shape[1]
    # Averaging over an area is quick only when it halves each side.
    doubled = [cv2.resize(frame, [2 * side for side in _COLOUR_PICTURE]) for frame in inner]
    record["colours"] = _colours(_resized(np.array(doubled), _COLOUR_PICTURE))
    record["landmark_count"] = len(landmarks)
    record["landmarks"][: len(landmarks)] = landmarks
    return record


def _resized(frames: Frames, size: tuple[int, int]) -> Frames:
    return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])


def _without_borders(frames: Frames) -> Frames:
    lit = _brightest_channel(frames.max(axis=0)) > _BLACK
    # A border may hold a logo or a caption.
    rows, columns = (np.flatnonzero(lit.mean(axis) > 0.25) for axis in (1, 0))
    if not (len(rows) and len(columns)):
        return frames
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _colours(frames: Frames) -> NDArray[np.float64]:
    """Three histograms: by height (the place), at edges (its things) and in motion (the actor)."""
    hsv = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2HSV) for frame in frames])
    hue, saturation, value = (
        hsv[..., channel].astype(np.uint16) * _HSV_BINS[channel] // _HSV_RANGES[channel]
        for channel in range(3)
    )
    colours = ((hue * _HSV_BINS[1] + saturation) * _HSV_BINS[2] + value).ravel()
    bands = np.array_split(colours.reshape(frames.shape[:3]), _BANDS, axis=1)
    by_height = np.concatenate([np.bincount(band.ravel(), minlength=_COLOURS) for band in bands])
    pixels = frames.astype(np.float32)
    down, across = np.gradient(pixels, axis=(1, 2))
    edges = np.sqrt((down * down + across * across) @ np.ones(3, np.float32))
    median = np.sort(pixels, axis=0)[len(pixels) // 2 - 1 :][:2].mean(axis=0)
    motion = _brightest_channel(np.abs(pixels - median)) ** 2
    # The small weight everywhere gives flat and still videos a histogram too.
    at_edges, in_motion = (
        np.bincount(colours, weights.ravel() + 1e-3, _COLOURS) for weights in (edges, motion)
    )
    # Roots keep one large wall or lawn from outweighing all else.
    parts = by_height**0.25, at_edges**0.5, in_motion**0.25
    return np.concatenate([part / np.linalg.norm(part) for part in parts]) / np.sqrt(len(parts))


def _brightest_channel(pixels: NDArray[Any]) -> NDArray[Any]:
    """Many times faster than `max` along so short an axis."""
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def _landmarks(frame: NDArray[np.uint8], side: int) -> NDArray[np.void]:
    """Corners, which recognise a place as well as SIFT's blobs do, in a seventh of the time."""
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    scale = side / np.sqrt(grey.size)
    size = [max(1, round(length * scale)) for length in grey.shape[::-1]]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    corners, strengths = cv2.goodFeaturesToTrackWithQuality(
        grey, _LANDMARKS_PER_FRAME, 0.003, _LANDMARK_SPACING, np.ones_like(grey)
    )
    places = [] if corners is None else corners.reshape(-1, 2)[strengths.ravel() > _FAINT].tolist()
    orb = cv2.ORB.create(edgeThreshold=_LANDMARK_MARGIN, patchSize=_LANDMARK_PATCH)
    points, looks = orb.compute(grey, [cv2.KeyPoint(x, y, _LANDMARK_PATCH, 0) for x, y in places])
    landmarks = np.zeros(len(points), _LANDMARK)
    if points:
        landmarks["place"] = np.asarray(cv2.KeyPoint.convert(points)) / side
        landmarks["look"] = looks
    return landmarks
