"""TV-L1 optical flow, coarse to fine.

The method is that of Zach, Pock and Bischof (2007), with the median filter of Wedel et al. (2009).
Its weights and pyramid are OpenCV's defaults, so that the two give nearly the same flow.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.video import tvl1_kernels as kernels
from actionmill.video.tvl1_kernels import Floats


@dataclass(frozen=True, kw_only=True)
class _Effort:
    warps: int
    tolerance: float  # the RMS change per iteration, in pixels, that ends a warp
    pace: float  # the flow's step, relative to the paper's


# Finest level first. Large motion is found at the coarse levels, where iterations are cheap.
_SCHEDULE = (
    _Effort(warps=5, tolerance=0.0105, pace=1.0),
    _Effort(warps=4, tolerance=0.011, pace=1.0),
    _Effort(warps=4, tolerance=0.012, pace=1.15),
    _Effort(warps=4, tolerance=0.0105, pace=1.35),
    _Effort(warps=5, tolerance=0.011, pace=1.35),
)
_LEVEL_SCALE = 0.8
_MIN_LEVEL_SIZE = 16
_MEDIANS_PER_WARP = 5
_ITERATIONS_PER_MEDIAN = 30
_MIN_BATCH, _MAX_BATCH = 2, 8  # iterations between two looks at the change


def flow(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> Floats:
    """The flow between two grey frames of one size: float32 (H, W, 2) in pixels, x then y."""
    components: list[Floats] = []
    levels = list(zip(_pyramid(first), _pyramid(second), _SCHEDULE, strict=False))
    for level in reversed(levels):
        components = _refine(components, *level)
    return np.stack(components, axis=-1)


def _pyramid(grey: NDArray[np.uint8]) -> Iterator[Floats]:
    image = np.array(grey, np.float32, order="C")
    yield image
    while round(min(image.shape) * _LEVEL_SCALE) >= _MIN_LEVEL_SIZE:
        image = np.asarray(cv2.resize(image, None, fx=_LEVEL_SCALE, fy=_LEVEL_SCALE), np.float32)
        yield image


def _refine(coarser: list[Floats], first: Floats, second: Floats, effort: _Effort) -> list[Floats]:
    """One level's flow components, starting from the coarser level's, or from zero if none."""
    height, width = first.shape
    state = kernels.new_state(height, width)
    columns = slice(kernels.MARGIN, kernels.MARGIN + width)
    components = [state[1:-1, plane, columns] for plane in (kernels.U, kernels.V)]
    for start, component in zip(coarser, components, strict=False):
        component[:] = cv2.resize(start / _LEVEL_SCALE, (width, height))
    texture = kernels.texture_of(second)
    for _ in range(effort.warps):
        kernels.linearise(state, first, texture, effort.pace)
        if _converge(state, width, effort) == _MIN_BATCH:
            break  # the flow hardly moved, so another warp would pose the same problem
    return components


def _converge(state: Floats, width: int, effort: _Effort) -> int:
    """Solve one warp's linear problem, and return how many iterations that took."""
    done, batch = 0, _MIN_BATCH
    for median in range(1, _MEDIANS_PER_WARP + 1):
        kernels.median_filter(state, width, kernels.U)
        kernels.median_filter(state, width, kernels.V)
        while done * effort.pace < median * _ITERATIONS_PER_MEDIAN:
            excess = kernels.iterate(state, width, batch, effort.pace) / effort.tolerance - 1
            done += batch
            if excess < 0:
                return done
            batch = min(max(int(excess * _MAX_BATCH), _MIN_BATCH), _MAX_BATCH)
    return done
