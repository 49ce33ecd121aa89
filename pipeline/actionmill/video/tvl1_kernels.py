"""The compiled steps of TV-L1 at one pyramid level.

They work in place on a `state`: float32 (height + 2, PLANES, padded width). A row of the image
keeps all its planes together, so it stays in cache. Zeros surround the image, a row above and
below and at least MARGIN columns on each side, so that no inner loop needs a branch.
"""

import fcntl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from actionmill.video.tvl1_lanes import (
    LANES,
    Lanes,
    add_halves,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)

Floats = NDArray[np.float32]
_Function = TypeVar("_Function", bound=Callable[..., Any])

DATA_WEIGHT = 0.15  # lambda in Zach et al., for grey levels of 0 to 255
COUPLING = 0.3  # theta
# The product of the primal and dual steps. From about 0.35, flat regions ring and never settle.
STEP_PRODUCT = 0.33

# The flow; the dual variables of each component; and the linearised brightness error,
# RESIDUAL + GRAD_X * U + GRAD_Y * V, with the factor that turns it into a step along the gradient.
PLANES = 10
U, V, DUAL_X, DUAL_Y, GRAD_X, GRAD_Y, RESIDUAL, STEP_PER_ERROR = 0, 1, 2, 4, 6, 7, 8, 9
MARGIN = LANES

_TAPS = 4  # of bicubic interpolation, along each axis
_CHANNELS = 4  # brightness, its two gradients and a spare, so that two pixels fill a vector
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
        try:
            kernel = njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:  # neither place is writable
            kernel = njit(**_OPTIONS)(function)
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


def new_state(height: int, width: int) -> Floats:
    """Zeros, placed so that a vector load does not straddle two cache lines."""
    shape = (height + 2, PLANES, -(-width // LANES) * LANES + 2 * MARGIN)
    size = shape[0] * shape[1] * shape[2]
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + size].reshape(shape)


@_inlined
def _ones_between(start: int, stop: int, length: int) -> Floats:
    mask = np.empty(length, np.float32)
    for x in range(length):
        mask[x] = start <= x < stop
    return mask


@_kernel("(float32[:, ::1], float32[:, :, ::1])")
def _fill_texture(image: Floats, texture: Floats) -> None:
    height, width = image.shape
    half = np.float32(0.5)
    for y in range(height):
        above, row, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        out = texture[y + _TAPS, _TAPS:]
        left = row[0]
        for x in range(width):
            out[x, 0] = row[x]
            out[x, 1] = half * (row[np.uintp(min(x + 1, width - 1))] - left)
            out[x, 2] = half * (below[x] - above[x])
            left = row[x]


def texture_of(image: Floats) -> Floats:
    """Each pixel beside its gradients, in a border of zeros: what `linearise` samples."""
    height, width = image.shape
    texture = np.zeros((height + 2 * _TAPS, width + 2 * _TAPS, _CHANNELS), np.float32)
    _fill_texture(image, texture)
    return texture.reshape(len(texture), -1)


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
    return add_halves(
        _blend_rows(texture, top, left, down) * load(_COLUMN_WEIGHTS, (across, 0))
        + _blend_rows(texture, top, left + 2, down) * load(_COLUMN_WEIGHTS, (across, LANES))
    )


@_kernel("(float32[:, :, ::1], float32[:, ::1], float32[:, ::1], float32)")
def linearise(state: Floats, first: Floats, second: Floats, pace: float) -> None:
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
            store(row, (STEP_PER_ERROR, x), -pace / (pace + 1) / steepness)


@_inlined
def _divergence(state: Floats, y: int, component: int, x: int) -> Lanes:
    across = load(state, (y, DUAL_X + component, x)) - load(state, (y, DUAL_X + component, x - 1))
    down = load(state, (y, DUAL_Y + component, x)) - load(state, (y - 1, DUAL_Y + component, x))
    return across + down


@_inlined
def _update_flow(state: Floats, y: int, x: int, step: float) -> Lanes:
    """Smooth, then move towards constant brightness. Returns the squared change."""
    old_u, old_v = load(state, (y, U, x)), load(state, (y, V, x))
    u = old_u + step * _divergence(state, y, U, x)
    v = old_v + step * _divergence(state, y, V, x)
    grad_x, grad_y = load(state, (y, GRAD_X, x)), load(state, (y, GRAD_Y, x))
    error = load(state, (y, RESIDUAL, x)) + grad_x * u + grad_y * v
    # The paper's three cases of thresholding amount to a clamp.
    limit = DATA_WEIGHT * step
    move = minimum(maximum(error * load(state, (y, STEP_PER_ERROR, x)), -limit), limit)
    u, v = u + move * grad_x, v + move * grad_y
    store(state, (y, U, x), u)
    store(state, (y, V, x), v)
    return (u - old_u) * (u - old_u) + (v - old_v) * (v - old_v)


@_inlined
def _update_dual(
    state: Floats, y: int, component: int, x: int, step_across: Lanes, step_down: float
) -> None:
    here = load(state, (y, component, x))
    across = (load(state, (y, component, x + 1)) - here) * step_across
    down = (load(state, (y + 1, component, x)) - here) * step_down
    shrink = 1 / (1 + sqrt(across * across + down * down))
    dual_x, dual_y = (y, DUAL_X + component, x), (y, DUAL_Y + component, x)
    store(state, dual_x, (load(state, dual_x) + across) * shrink)
    store(state, dual_y, (load(state, dual_y) + down) * shrink)


@_kernel("(float32[:, :, ::1], intp, intp, float32)")
def iterate(state: Floats, width: int, count: int, pace: float) -> float:
    """Run `count` iterations and return the last one's RMS change of the flow, over `pace`.

    They share one pass down the image, each a row behind the one before, while the rows are in
    cache. `pace` lengthens the flow's step without moving the point that it converges to.
    """
    height = len(state) - 2
    step = COUPLING * pace
    dual_step = STEP_PRODUCT / step
    has_right_neighbour = _ones_between(MARGIN, MARGIN + width - 1, state.shape[2])
    zero = load(has_right_neighbour, (0,))
    last_change = zero
    for front in range(1, height + count):
        for iteration in range(max(front - height, 0), min(front, count)):
            y = front - iteration
            change = zero
            for x in range(MARGIN, MARGIN + width, LANES):
                change = change + _update_flow(state, y, x, step)
            if iteration == count - 1:
                last_change = last_change + change
            # A row's dual variables wait for the flow below it, unless it is the last.
            for ready in range(max(y - 1, 1), y + (y == height)):
                step_down = dual_step if ready < height else 0.0
                for x in range(MARGIN, MARGIN + width, LANES):
                    step_across = load(has_right_neighbour, (x,)) * dual_step
                    _update_dual(state, ready, U, x, step_across, step_down)
                    _update_dual(state, ready, V, x, step_across, step_down)
    return (sum(add_halves(last_change)) / (height * width)) ** 0.5 / pace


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
