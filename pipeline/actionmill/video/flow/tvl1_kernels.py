"""The compiled steps of TV-L1 at one pyramid level.

They work in place on a `state`: float32 (height + 2, PLANES, padded width). A row of the image
keeps all its planes together, so it stays in cache. Zeros surround the image, a row above and
below and at least MARGIN columns on each side, so that no inner loop needs a branch.
"""

import fcntl
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from actionmill.runtime.compiling import compiled
from actionmill.video.flow.tvl1_lanes import (
    LANES,
    Lanes,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    weigh_quarters,
    zeros,
)

Floats = NDArray[np.float32]
_Function = TypeVar("_Function", bound=Callable[..., Any])

DATA_WEIGHT = 0.15  # lambda in Zach et al., for grey levels of 0 to 255
COUPLING = 0.3  # theta
# Smoothing before the data step, not after, stays stable with longer steps than the paper's.
PACE = 1.15  # the flow's step over COUPLING; it does not move the point of convergence
STEP_PRODUCT = 0.33  # of the flow's and the duals' steps; far above this, flat regions ring
_DUAL_STEP = STEP_PRODUCT / (COUPLING * PACE)

# The flow; each component's dual variables, divided by their step to spare a multiplication; and
# the linearised brightness error, RESIDUAL + GRAD_X * U + GRAD_Y * V, with the factor that turns
# it into a step along the gradient.
PLANES = 10
U, V, DUAL_X, DUAL_Y, GRAD_X, GRAD_Y, RESIDUAL, STEP_PER_ERROR = 0, 1, 2, 4, 6, 7, 8, 9
MARGIN = LANES
_LAG = 2  # rows by which the duals trail the flow, since they need the finished row below

_TAPS = 4  # of bicubic interpolation, along each axis
_CHANNELS = 4  # brightness, its two gradients and a spare, so that a row of taps fills a vector
_SUBPIXEL_BITS = 8
_SUBPIXELS = 1 << _SUBPIXEL_BITS


def _bicubic_weights(sharpness: float = -0.75) -> Floats:
    """Keys' kernel at each subpixel position: (_SUBPIXELS, _TAPS)."""
    distance = np.abs(np.arange(_SUBPIXELS)[:, None] / _SUBPIXELS - np.arange(-1, _TAPS - 1))
    near = np.polyval([sharpness + 2, -sharpness - 3, 0, 1], distance)
    far = sharpness * np.polyval([1, -5, 8, -4], distance)
    return np.where(distance <= 1, near, far).astype(np.float32)


_ROW_WEIGHTS = _bicubic_weights()
_COLUMN_WEIGHTS = np.repeat(_ROW_WEIGHTS, _CHANNELS, axis=1)
_OPTIONS = {"error_model": "numpy", "nogil": True, "fastmath": {"nnan", "ninf", "nsz"}}


def _kernel(signature: str) -> Callable[[_Function], _Function]:
    """Compile now, or load the result from beside this file or from the user's cache folder."""

    def decorate(function: _Function) -> _Function:
        kernel: Any = compiled(**_OPTIONS)(function)
        kernel.targetctx.refresh()  # numba's own slow start needs no lock
        # Of processes that start together, one compiles and the others then load its result.
        with Path(__file__).open("rb") as source:
            with suppress(OSError):  # a file system without locks only repeats the work
                fcntl.flock(source, fcntl.LOCK_EX)
            kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    return decorate


def _inlined(function: _Function) -> _Function:
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class Workspace:
    """One allocation that each level uses in turn: fresh memory costs a fault for every page."""

    def __init__(self, height: int, width: int) -> None:
        size = sum(map(math.prod, self._shapes(height, width)))
        memory = np.empty(size + LANES, np.float32)
        # Aligned, so that a vector does not straddle two cache lines.
        self._memory = memory[-memory.ctypes.data // memory.itemsize % LANES :]

    def cleared(self, height: int, width: int) -> tuple[Floats, Floats]:
        """A state and a texture of zeros. They overwrite the ones handed out before."""
        state_shape, texture_shape = self._shapes(height, width)
        split = math.prod(state_shape)
        used = self._memory[: split + math.prod(texture_shape)]
        used.view(np.uint8).fill(0)  # as bytes, numpy uses memset
        return used[:split].reshape(state_shape), used[split:].reshape(texture_shape)

    @staticmethod
    def _shapes(height: int, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        state = (height + 2, PLANES, math.ceil(width / LANES) * LANES + 2 * MARGIN)
        return state, (height + 2 * _TAPS, (width + 2 * _TAPS) * _CHANNELS)


@_inlined
def _ones_between(start: int, stop: int, length: int) -> Floats:
    mask = np.empty(length, np.float32)
    for x in range(length):
        mask[x] = start <= x < stop
    return mask


@_kernel("(float32[:, ::1], float32[:, ::1])")
def fill_texture(texture: Floats, image: Floats) -> None:
    """Put each pixel beside its gradients, inside a border of zeros, for `linearise` to sample."""
    height, width = image.shape
    half = np.float32(0.5)
    for y in range(height):
        above, row, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        pixels = texture[y + _TAPS, _TAPS * _CHANNELS :]
        left = row[0]
        for x in range(width):
            right = row[np.uintp(min(x + 1, width - 1))]
            pixels[x * _CHANNELS] = row[x]
            pixels[x * _CHANNELS + 1] = half * (right - left)
            pixels[x * _CHANNELS + 2] = half * (below[x] - above[x])
            left = row[x]


@_inlined
def _first_tap(position: Lanes, size: int) -> Lanes:
    """Where interpolation starts in a texture, in subpixels. Far outside, it reads only zeros."""
    return minimum(maximum(position + (_TAPS - 1), 0), size + _TAPS) * _SUBPIXELS + 0.5


@_inlined
def _blend_rows(texture: Floats, top: int, left: int, subpixel: np.uintp) -> Lanes:
    return (
        load(texture, (top, left * _CHANNELS)) * _ROW_WEIGHTS[subpixel, 0]
        + load(texture, (top + 1, left * _CHANNELS)) * _ROW_WEIGHTS[subpixel, 1]
        + load(texture, (top + 2, left * _CHANNELS)) * _ROW_WEIGHTS[subpixel, 2]
        + load(texture, (top + 3, left * _CHANNELS)) * _ROW_WEIGHTS[subpixel, 3]
    )


@_inlined
def _sample(texture: Floats, tap_x: int, tap_y: int) -> tuple[float, float, float, float]:
    left, across = tap_x >> _SUBPIXEL_BITS, tap_x & (_SUBPIXELS - 1)
    top, down = tap_y >> _SUBPIXEL_BITS, np.uintp(tap_y & (_SUBPIXELS - 1))
    return weigh_quarters(_blend_rows(texture, top, left, down), load(_COLUMN_WEIGHTS, (across, 0)))


@_kernel("(float32[:, :, ::1], float32[:, ::1], float32[:, ::1])")
def linearise(state: Floats, first: Floats, second: Floats) -> None:
    """Warp the texture `second` by the flow, and expand the brightness error around that flow."""
    height, width = first.shape
    columns, tap_x, tap_y = np.empty((3, state.shape[2]), np.float32)
    for x in range(len(columns)):
        columns[x] = x - MARGIN
    for y in range(height):
        row = state[y + 1]
        for x in range(MARGIN, MARGIN + width, LANES):
            store(tap_x, (x,), _first_tap(load(row, (U, x)) + load(columns, (x,)), width))
            store(tap_y, (x,), _first_tap(load(row, (V, x)) + y, height))
        for column in range(width):
            at = np.uintp(MARGIN + column)  # unsigned, so numba adds no test for negative indices
            warped, row[GRAD_X, at], row[GRAD_Y, at], _ = _sample(
                second, int(tap_x[at]), int(tap_y[at])
            )
            row[RESIDUAL, at] = warped - first[y, column]
        for x in range(MARGIN, MARGIN + width, LANES):
            grad_x, grad_y = load(row, (GRAD_X, x)), load(row, (GRAD_Y, x))
            explained = grad_x * load(row, (U, x)) + grad_y * load(row, (V, x))
            store(row, (RESIDUAL, x), load(row, (RESIDUAL, x)) - explained)
            steepness = grad_x * grad_x + grad_y * grad_y + 1e-7
            store(row, (STEP_PER_ERROR, x), -PACE / (PACE + 1) / steepness)


@_inlined
def _divergence(state: Floats, y: int, component: int, x: int) -> Lanes:
    across = load(state, (y, DUAL_X + component, x)) - load(state, (y, DUAL_X + component, x - 1))
    down = load(state, (y, DUAL_Y + component, x)) - load(state, (y - 1, DUAL_Y + component, x))
    return across + down


@_inlined
def _update_flow(state: Floats, y: int, x: int) -> Lanes:
    """Smooth, then move towards constant brightness. Returns the squared change."""
    old_u, old_v = load(state, (y, U, x)), load(state, (y, V, x))
    u = old_u + STEP_PRODUCT * _divergence(state, y, U, x)
    v = old_v + STEP_PRODUCT * _divergence(state, y, V, x)
    grad_x, grad_y = load(state, (y, GRAD_X, x)), load(state, (y, GRAD_Y, x))
    error = load(state, (y, RESIDUAL, x)) + grad_x * u + grad_y * v
    # The paper's three cases of thresholding amount to a clamp.
    limit = DATA_WEIGHT * COUPLING * PACE
    move = minimum(maximum(error * load(state, (y, STEP_PER_ERROR, x)), -limit), limit)
    u, v = u + move * grad_x, v + move * grad_y
    store(state, (y, U, x), u)
    store(state, (y, V, x), v)
    return (u - old_u) * (u - old_u) + (v - old_v) * (v - old_v)


@_inlined
def _slope(
    state: Floats, y: int, below: int, component: int, x: int, has_right_neighbour: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The forward differences of a flow component, and their length."""
    here = load(state, (y, component, x))
    across = (load(state, (y, component, x + 1)) - here) * has_right_neighbour
    down = load(state, (below, component, x)) - here
    return across, down, sqrt(across * across + down * down)


@_inlined
def _update_dual(state: Floats, y: int, component: int, x: int, slope: tuple[Lanes, ...]) -> None:
    across, down, length = slope
    shrink = 1 / (1 + _DUAL_STEP * length)
    dual_x, dual_y = (y, DUAL_X + component, x), (y, DUAL_Y + component, x)
    store(state, dual_x, (load(state, dual_x) + across) * shrink)
    store(state, dual_y, (load(state, dual_y) + down) * shrink)


@_inlined
def _update_block(
    state: Floats, rows: tuple[int, int, int], x: int, has_right_neighbour: Lanes
) -> Lanes:
    flow_row, dual_row, below = rows
    slope_u = _slope(state, dual_row, below, U, x, has_right_neighbour)
    slope_v = _slope(state, dual_row, below, V, x, has_right_neighbour)
    change = _update_flow(state, flow_row, x)  # independent work while the square roots finish
    _update_dual(state, dual_row, U, x, slope_u)
    _update_dual(state, dual_row, V, x, slope_v)
    return change


@_inlined
def _update_rows(state: Floats, y: int, last_has_right_neighbour: Lanes) -> Lanes:
    """The flow in row `y` and the duals _LAG rows above. Returns the flow's squared change."""
    height, last = len(state) - 2, state.shape[2] - MARGIN - LANES
    # Beyond the image, the work falls on a row of zeros and leaves it so.
    dual_row = max(y - _LAG, 0)
    rows = min(y, height + 1), dual_row, dual_row + (0 < dual_row < height)
    change = zeros()
    for x in range(MARGIN, last, LANES):
        change = change + _update_block(state, rows, x, 1)
    return change + _update_block(state, rows, last, last_has_right_neighbour)


@_kernel("(float32[:, :, ::1], intp, intp)")
def iterate(state: Floats, width: int, count: int) -> float:
    """Run `count` iterations and return the last one's RMS change of the flow, in pixels.

    They share one pass down the image, each _LAG rows behind the one before, while those rows are
    in cache.
    """
    height = len(state) - 2
    last_has_right_neighbour = load(_ones_between(0, (width - 1) % LANES, LANES), (0,))
    change = zeros()
    for front in range(1, height + count * _LAG + 1):
        for iteration in range(count):
            y = front - iteration * _LAG
            if not 1 <= y <= height + _LAG:
                continue
            if iteration == count - 1:
                change = change + _update_rows(state, y, last_has_right_neighbour)
            else:  # compiled without the sums
                _update_rows(state, y, last_has_right_neighbour)
    return (sum(weigh_quarters(change, zeros() + 1)) / (height * width)) ** 0.5


@_inlined
def _ordered(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(a, b), maximum(a, b)


@_inlined
def _sorted(a: Lanes, b: Lanes, c: Lanes, d: Lanes, e: Lanes) -> tuple[Lanes, ...]:
    """A sorting network. The compiler drops the comparisons that a caller does not need."""
    a, b = _ordered(a, b)
    d, e = _ordered(d, e)
    c, e = _ordered(c, e)
    c, d = _ordered(c, d)
    a, d = _ordered(a, d)
    a, c = _ordered(a, c)
    b, e = _ordered(b, e)
    b, d = _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d, e


@_inlined
def _antidiagonal(ranks: Floats, rank: int, x: int) -> Lanes:
    """Of five neighbouring columns: the largest minimum, and so on to the smallest maximum."""
    return _sorted(
        load(ranks, (rank, x - 2)),
        load(ranks, (rank, x - 1)),
        load(ranks, (rank, x)),
        load(ranks, (rank, x + 1)),
        load(ranks, (rank, x + 2)),
    )[4 - rank]


@_kernel("(float32[:, :, ::1], intp, intp)")
def median_filter(state: Floats, width: int, component: int) -> None:
    """Nearly the 5×5 median of a flow component, with the edges repeated.

    Once a window's columns and then its rows are sorted, its median lies on or near the
    antidiagonal. Neighbouring windows share their sorted columns.
    """
    height, end = len(state) - 2, MARGIN + width
    inside = _ones_between(MARGIN, end, state.shape[2])
    ranks = np.zeros((5, state.shape[2]), np.float32)
    unfiltered = np.zeros((2, state.shape[2]), np.float32)  # the two rows above
    for x in range(MARGIN, end):
        unfiltered[0, x] = unfiltered[1, x] = state[1, component, x]
    for y in range(1, height + 1):
        for x in range(MARGIN, end, LANES):
            above, here = load(unfiltered, (1, x)), load(state, (y, component, x))
            column = _sorted(
                load(unfiltered, (0, x)),
                above,
                here,
                load(state, (min(y + 1, height), component, x)),
                load(state, (min(y + 2, height), component, x)),
            )
            store(unfiltered, (0, x), above)
            store(unfiltered, (1, x), here)
            for rank in range(5):
                store(ranks, (rank, x), column[rank])
        for rank in range(5):
            ranks[rank, MARGIN - 2] = ranks[rank, MARGIN - 1] = ranks[rank, MARGIN]
            ranks[rank, end + 1] = ranks[rank, end] = ranks[rank, end - 1]
        for x in range(MARGIN, end, LANES):
            median = _sorted(
                _antidiagonal(ranks, 0, x),
                _antidiagonal(ranks, 1, x),
                _antidiagonal(ranks, 2, x),
                _antidiagonal(ranks, 3, x),
                _antidiagonal(ranks, 4, x),
            )[2]
            store(state, (y, component, x), median * load(inside, (x,)))
