"""Dense optical flow between neighbouring frames."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FlowMethod

Pixels = NDArray[np.uint8]
Flow = NDArray[np.float32]


def optical_flow(frames: Pixels, method: FlowMethod = "tvl1") -> Flow:
    """The flow from each frame to the next: float32 (T-1, H, W, 2) in pixels, x then y.

    `frames` is uint8 RGB (T, H, W, 3). The work is spread over as many threads as OpenCV uses,
    which `cv2.setNumThreads` sets; the result does not depend on their number.
    """
    frames = np.asarray(frames)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise ValueError(
            "frames must be uint8 RGB of shape (T, H, W, 3) and not empty; "
            f"got {frames.dtype} of shape {frames.shape}"
        )
    estimate = _estimator(method)
    fields = np.empty((len(frames) - 1, *frames.shape[1:3], 2), np.float32)

    def fill(index: int) -> None:
        pair = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames[index : index + 2])
        (fields[index],) = _fields((np.asarray(grey, np.uint8) for grey in pair), estimate)

    with ThreadPoolExecutor(max(cv2.getNumThreads(), 1)) as pool:
        list(pool.map(fill, range(len(fields))))
    return fields


def flow_fields(grey_frames: Iterable[Pixels], method: FlowMethod) -> Iterator[Flow]:
    """One float32 (H, W, 2) field, in pixels, x then y, per neighbouring pair of uint8 (H, W).

    It holds two frames at a time. A field depends on its own pair alone.
    """
    return _fields(grey_frames, _estimator(method))


def _estimator(method: FlowMethod) -> Callable[[Pixels, Pixels], Flow]:
    if method == "farneback":
        return _farneback
    if method == "tvl1":
        from actionmill.video.flow import tvl1  # numba is slow to import

        return tvl1.flow
    allowed = " or ".join(map(repr, get_args(FlowMethod)))
    raise ValueError(f"method must be {allowed}; got {method!r}")


def _fields(
    grey_frames: Iterable[Pixels], estimate: Callable[[Pixels, Pixels], Flow]
) -> Iterator[Flow]:
    for first, second in pairwise(map(_checked_copy, grey_frames)):
        if first.shape != second.shape:
            raise ValueError(f"frames must have one size; got {first.shape}, then {second.shape}")
        if np.array_equal(first, second):  # Farneback finds motion at a still frame's edges
            yield np.zeros((*first.shape, 2), np.float32)
        else:
            yield estimate(first, second)


def _checked_copy(grey: Pixels) -> Pixels:
    """A copy, because a decoder may write the next frame into the same buffer."""
    if grey.dtype != np.uint8 or grey.ndim != 2 or not grey.size:
        raise ValueError(
            "a grey frame must be uint8 of shape (H, W) and not empty; "
            f"got {grey.dtype} of shape {grey.shape}"
        )
    return grey.copy()


def _farneback(first: Pixels, second: Pixels) -> Flow:
    field = np.empty((*first.shape, 2), np.float32)
    cv2.calcOpticalFlowFarneback(
        first,
        second,
        field,
        pyr_scale=0.5,
        levels=3,
        winsize=15,
        iterations=3,
        poly_n=5,
        poly_sigma=1.2,
        flags=0,
    )
    return field
