"""Prepares the frames that an encoder sees. All are uint8 RGB of shape (T, H, W, 3)."""

import cv2
import numpy as np

from actionmill.models.encoders.base import Frames
from actionmill.video.packets import Video
from actionmill.video.sampling import Indices

_BRIGHT_ENOUGH, _MOST_GAIN = 128, 8
_MAP_SIDE = 64  # of the map of motion
_MOTION_LEFT_OUT = 0.1  # on each side of the crop, before its margin
_MARGIN, _SMALLEST_CROP = 1.3, 0.5  # the latter is a share of the frame's short side


def read_rgb(video: Video, indices: Indices) -> Frames:
    """The frames at `indices`, which may repeat and come in any order."""
    distinct, rows = np.unique(indices, return_inverse=True)
    images = [frame.to_ndarray(format="rgb24") for frame in video.frames_at(distinct)]
    return np.array(images, np.uint8)[rows]


def brighten(frames: Frames) -> Frames:
    """Lifts a dark clip toward the light in which the encoders were trained."""
    brightest = max(float(np.quantile(frames[:, ::8, ::8], 0.98)), _BRIGHT_ENOUGH / _MOST_GAIN)
    if brightest >= _BRIGHT_ENOUGH:
        return frames
    return (np.arange(256) * _BRIGHT_ENOUGH / brightest).clip(0, 255).astype(np.uint8)[frames]


def crop_to_motion(frames: Frames) -> Frames:
    """One box, the same in all frames, around most of what changes. A still clip stays whole."""
    small = resize(frames, _MAP_SIDE, _MAP_SIDE).mean(-1)
    change = np.abs(np.diff(small, axis=0)).mean(0)
    # Noise and a moving camera change every place a little.
    change = np.maximum(change - np.median(change), 0) ** 2
    if change.sum() < 1:
        return frames
    size = np.array(frames.shape[1:3])
    shares = [np.cumsum(change.sum(axis)) / change.sum() for axis in (1, 0)]
    ends = np.array(
        [each.searchsorted([_MOTION_LEFT_OUT, 1 - _MOTION_LEFT_OUT]) for each in shares]
    )
    first, last = (ends + np.array([0, 1])).T * size / _MAP_SIDE
    side = max(_MARGIN * (last - first).max(), _SMALLEST_CROP * size.min())
    height, width = box = np.minimum(side, size).astype(int)
    top, left = np.clip((first + last - box) / 2, 0, size - box).astype(int)
    return frames[:, top : top + height, left : left + width]


def resize(frames: Frames, height: int, width: int) -> Frames:
    shrinks = height * width < frames.shape[1] * frames.shape[2]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    resized = [cv2.resize(frame, (width, height), interpolation=method) for frame in frames]
    return np.array(resized, np.uint8)
