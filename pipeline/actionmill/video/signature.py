"""A small record of what a video shows, by which its copies and near-duplicates are found."""

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.video.packets import PackedVideo
from actionmill.video.sampling import Indices, duration, spread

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

_LANDMARK_FRAMES = [0, _FRAMES // 2, _FRAMES - 1]
_LANDMARKS_PER_FRAME = 130
_LANDMARK_SIDE = 156  # pixels, in a square of the area at which frames are searched

_LANDMARK = np.dtype(
    [
        ("place", "<f2", 2),  # x and y, in sides of a square of the frame's area
        ("look", "u1", 16),  # a SIFT descriptor at one bit a value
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
    return _fingerprint(video, _decoded(video, spread(video.times, _FRAMES)[_THUMBNAIL_FRAMES]))


def signature(video: PackedVideo) -> Signature:
    frames = _decoded(video, spread(video.times, _FRAMES))
    inner = _without_borders(frames)
    landmarks = np.concatenate([_landmarks(frame) for frame in inner[_LANDMARK_FRAMES]])
    record = np.zeros(1, SIGNATURE)[0]
    record["fingerprint"] = _fingerprint(video, frames[_THUMBNAIL_FRAMES])
    record["aspect"] = inner.shape[2] / inner.shape[1]
    record["colours"] = _colours(_resized(inner, _COLOUR_PICTURE))
    record["landmark_count"] = len(landmarks)
    record["landmarks"][: len(landmarks)] = landmarks
    return record


def _decoded(video: PackedVideo, indices: Indices) -> Frames:
    frames = [frame.to_ndarray(format="rgb24") for frame in video.frames_at(indices)]
    return np.stack(frames, dtype=np.uint8)


def _fingerprint(video: PackedVideo, frames: Frames) -> np.void:
    return np.void((duration(video.times), _resized(frames, _THUMBNAIL)), FINGERPRINT)


def _resized(frames: Frames, size: tuple[int, int]) -> Frames:
    return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])


def _without_borders(frames: Frames) -> Frames:
    lit = frames.max(axis=0).max(axis=-1) > _BLACK
    # A border may hold a logo or a caption.
    rows, columns = (np.flatnonzero(lit.mean(axis) > 0.25) for axis in (1, 0))
    if not (len(rows) and len(columns)):
        return frames
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _colours(frames: Frames) -> NDArray[np.float64]:
    """Three histograms: by height (the place), at edges (its things) and in motion (the actor)."""
    hsv = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2HSV) for frame in frames])
    levels = hsv * np.array(_HSV_BINS) // _HSV_RANGES
    colours = np.ravel_multi_index(tuple(levels.reshape(-1, 3).T), _HSV_BINS)
    bands = np.array_split(colours.reshape(frames.shape[:3]), _BANDS, axis=1)
    by_height = np.concatenate([np.bincount(band.ravel(), minlength=_COLOURS) for band in bands])
    pixels = frames.astype(np.float32)
    edges = np.linalg.norm(np.hypot(*np.gradient(pixels, axis=(1, 2))), axis=-1)
    motion = np.abs(pixels - np.median(pixels, axis=0)).max(axis=-1) ** 2
    # The small weight everywhere gives flat and still videos a histogram too.
    at_edges, in_motion = (
        np.bincount(colours, weights.ravel() + 1e-3, _COLOURS) for weights in (edges, motion)
    )
    # Roots keep one large wall or lawn from outweighing all else.
    parts = by_height**0.25, at_edges**0.5, in_motion**0.25
    return np.concatenate([part / np.linalg.norm(part) for part in parts]) / np.sqrt(len(parts))


def _landmarks(frame: NDArray[np.uint8]) -> NDArray[np.void]:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    scale = _LANDMARK_SIDE / np.sqrt(grey.size)
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(_LANDMARKS_PER_FRAME, contrastThreshold=0.01)
    points, looks = sift.detectAndCompute(grey, None)
    landmarks = np.zeros(len(points), _LANDMARK)
    if points:
        landmarks["place"] = np.array([point.pt for point in points]) / _LANDMARK_SIDE
        landmarks["look"] = np.packbits(looks > np.median(looks, axis=1, keepdims=True), axis=1)
    return landmarks[:_LANDMARKS_PER_FRAME]  # SIFT keeps more when their strengths tie
