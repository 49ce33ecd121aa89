"""Prepares the frames that an encoder sees. All are uint8 RGB of shape (T, H, W, 3)."""

import cv2
import numpy as np

from actionmill.inputs.crops import Box
from actionmill.models.encoders.base import Frames

BRIGHT_ENOUGH, MOST_GAIN = 128, 8
BRIGHTEST = 0.98  # the quantile that is lifted
MAP_SIDE = 64  # of the map of motion
MOTION_LEFT_OUT = 0.1  # on each side of the crop, before its margin
MARGIN, SMALLEST_CROP = 1.3, 0.5  # the latter is a share of the frame's short side


def brighten(frames: Frames) -> Frames:
    """Lifts a dark clip toward the light in which the encoders were trained."""
    brightest = max(float(np.quantile(frames[:, ::8, ::8], BRIGHTEST)), BRIGHT_ENOUGH / MOST_GAIN)
    if brightest >= BRIGHT_ENOUGH:
        return frames
    return (np.arange(256) * BRIGHT_ENOUGH / brightest).clip(0, 255).astype(np.uint8)[frames]


def crop(frames: Frames, box: Box) -> Frames:
    return frames[:, box.top : box.top + box.height, box.left : box.left + box.width]


def box_of_motion(frames: Frames) -> Box:
    """One box, the same in all frames, around most of what changes. A still clip stays whole."""
    small = resize(frames, MAP_SIDE, MAP_SIDE).mean(-1)
    change = np.abs(np.diff(small, axis=0)).mean(0)
    # Noise and a moving camera change every place a little.
    change = np.maximum(change - np.median(change), 0) ** 2
    if change.sum() < 1:
        return Box(0, 0, frames.shape[2], frames.shape[1])
    size = np.array(frames.shape[1:3])
    shares = [np.cumsum(change.sum(axis)) / change.sum() for axis in (1, 0)]
    ends = np.array([each.searchsorted([MOTION_LEFT_OUT, 1 - MOTION_LEFT_OUT]) for each in shares])
    first, last = (ends + np.array([0, 1])).T * size / MAP_SIDE
    side = max(MARGIN * (last - first).max(), SMALLEST_CROP * size.min())
    height, width = box = np.minimum(side, size).astype(int)
    top, left = np.clip((first + last - box) / 2, 0, size - box).astype(int)
    return Box(left, top, width, height)


def resize(frames: Frames, height: int, width: int) -> Frames:
    shrinks = height * width < frames.shape[1] * frames.shape[2]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    resized = [cv2.resize(frame, (width, height), interpolation=method) for frame in frames]
    return np.array(resized, np.uint8)
