"""TV-L1 optical flow, coarse to fine.

The method is that of Zach, Pock and Bischof (2007), with the median filter of Wedel et al. (2009).
Its weights and pyramid are OpenCV's defaults, so that the two give nearly the same flow.
"""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.video.flow import tvl1_kernels as kernels
from actionmill.video.flow.tvl1_kernels import Floats

_LEVELS = 5
_LEVEL_SCALE = 0.8
_MIN_LEVEL_SIZE = 16
_WARPS_PER_LEVEL = 5
_SETTLED_WITHIN = 10  # a warp that needs no more iterations than this is its level's last
_MEDIANS_PER_WARP = 5
_ITERATIONS_PER_MEDIAN = 26
_TOLERANCE = 0.0127  # the RMS change of an iteration, in pixels, that ends a warp
_MIN_BATCH, _MAX_BATCH = 2, 8  # iterations between two looks at the change


def flow(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> Floats:
    """The flow between two grey frames of one size: float32 (H, W, 2) in pixels, x then y."""
    workspace = kernels.Workspace(*first.shape)
    levels = list(islice(zip(_pyramid(first), _pyramid(second), strict=True), _LEVELS))
    components = [np.zeros((1, 1), np.float32)] * 2
    for images in reversed(levels):
        start = [component / np.float32(_LEVEL_SCALE) for component in components]
        components = _refine(start, *images, workspace)
    return np.asarray(cv2.merge(components), np.float32)


def _pyramid(grey: NDArray[np.uint8]) -> Iterator[Floats]:
    image = np.array(grey, np.float32, order="C")
    yield image
    while round(min(image.shape) * _LEVEL_SCALE) >= _MIN_LEVEL_SIZE:
        image = np.asarray(cv2.resize(image, None, fx=_LEVEL_SCALE, fy=_LEVEL_SCALE), np.float32)
        yield image


def _refine(
    start: list[Floats], first: Floats, second: Floats, workspace: kernels.Workspace
) -> list[Floats]:
    """One level's flow components, as views of the workspace. `start` may be on a coarser grid."""
    height, width = first.shape
    state, texture = workspace.cleared(height, width)
    kernels.fill_texture(texture, second)
    columns = slice(kernels.MARGIN, kernels.MARGIN + width)
    components = [state[1:-1, plane, columns] for plane in (kernels.U, kernels.V)]
    for coarse, component in zip(start, components, strict=True):
        component[:] = cv2.resize(coarse, (width, height))
    for _ in range(_WARPS_PER_LEVEL):
        kernels.linearise(state, first, texture)
        if _converge(state, width) <= _SETTLED_WITHIN:
            break  # the flow hardly moved, so another warp would pose the same problem
    return components


def _converge(state: Floats, width: int) -> int:
    """Solve one warp's linear problem, and return how many iterations that took."""
    done, batch = 0, _MIN_BATCH
    for medians in range(1, _MEDIANS_PER_WARP + 1):
        kernels.median_filter(state, width, kernels.U)
        kernels.median_filter(state, width, kernels.V)
        while done < medians * _ITERATIONS_PER_MEDIAN:
            excess = kernels.iterate(state, width, batch) / _TOLERANCE - 1
            done += batch
            if excess < 0:
                return done
            # Long batches make better use of the cache; short ones overshoot less.
            batch = min(max(int(excess * 2 * _MAX_BATCH), _MIN_BATCH), _MAX_BATCH)
    return done
