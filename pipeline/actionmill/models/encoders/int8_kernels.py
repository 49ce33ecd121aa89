"""The compiled loops before and after an int8 matrix product.

Each does in one pass over the tokens what takes torch several. Tokens are (N, D). An empty array
stands for a step that is left out.
"""

import numpy as np
from numpy.typing import NDArray

from actionmill.runtime.compiling import compiled

Floats = NDArray[np.float32]
Values = NDArray[np.float32 | np.uint16]  # NumPy has no bf16; it is the upper half of a float32
Rows = NDArray[np.intp]  # rising

LARGEST = 127
_kernel = compiled(nogil=True, fastmath=True, error_model="numpy")


@_kernel
def quantise_weights(rows: Floats, largest: int) -> tuple[NDArray[np.int8], Floats]:
    integers, scales = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    zeros = np.zeros(rows.shape[1], np.float32)
    for row in range(len(rows)):
        scales[row] = _quantise_row(rows[row], zeros, largest, integers[row])
    return integers, scales


@_kernel
def quantise(tokens: Values, refined: Rows) -> tuple[NDArray[np.int8], Floats]:
    """Integers (N + 1 + R, D) and their scales.

    The rows are the tokens less their mean, that mean, and what rounding took from the R `refined`.
    """
    count, width = tokens.shape
    integers = np.empty((count + 1 + len(refined), width), np.int8)
    scales = np.empty(len(integers), np.float32)
    mean = np.zeros(width, np.float32)
    for token in range(count):
        for channel in range(width):
            mean[channel] += _load(tokens[token, channel])
    mean /= np.float32(count)
    scales[count] = _quantise_row(mean, np.zeros_like(mean), LARGEST, integers[count])
    mean = integers[count] * scales[count]  # the tokens then make up for its rounding
    for token in range(count):
        scales[token] = _quantise_row(tokens[token], mean, LARGEST, integers[token])
    for number, token in enumerate(refined):
        row, rounded = count + 1 + number, mean + integers[token] * scales[token]
        scales[row] = _quantise_row(tokens[token], rounded, LARGEST, integers[row])
    return integers, scales


@_kernel
def normalise(tokens: Values, gain: Floats, shift: Floats, epsilon: float) -> Values:
    """Layer norm."""
    result, width = np.empty_like(tokens), tokens.shape[1]
    for token in range(len(tokens)):
        row, target = tokens[token], result[token]
        total, squares = np.float32(0), np.float32(0)
        for channel in range(width):
            total += _load(row[channel])
        mean = total / np.float32(width)
        for channel in range(width):
            squares += (_load(row[channel]) - mean) * (_load(row[channel]) - mean)
        scale = np.float32(1 / np.sqrt(squares / width + epsilon))
        for channel in range(width):
            value = (_load(row[channel]) - mean) * scale * gain[channel] + shift[channel]
            target[channel] = _stored_like(row[0], value)
    return result


@_kernel
def dequantise(
    product: Values,
    token_scales: Floats,
    refined: Rows,
    channel_scales: Floats,
    bias: Floats,
    gate: Floats,
    shortcut: Values,
    rotation: Floats,
) -> None:
    """Turns the product with the rows of `quantise` into the layer's output, in place.

    `gate` holds a and b of the activation x · sigmoid(ax + bx³). `shortcut` (N, D) is added.
    `rotation` (2, N, head width) turns the first two thirds of the channels, the queries and keys.
    """
    count, width = len(product) - 1 - len(refined), product.shape[1]
    offset, row = np.empty(width, np.float32), np.empty(width, np.float32)
    for channel in range(width):
        mean = _load(product[count, channel]) * token_scales[count]
        offset[channel] = mean * channel_scales[channel] + bias[channel]
    number = 0
    for token in range(count):
        target, scale = product[token], token_scales[token]
        for channel in range(width):
            row[channel] = (
                _load(target[channel]) * scale * channel_scales[channel] + offset[channel]
            )
        if number < len(refined) and refined[number] == token:
            number += 1
            rest, scale = product[count + number], token_scales[count + number]
            for channel in range(width):
                row[channel] += _load(rest[channel]) * scale * channel_scales[channel]
        if gate.size:
            _activate(row, gate[0], gate[1])
        if shortcut.size:
            for channel in range(width):
                row[channel] += _load(shortcut[token, channel])
        if rotation.size:
            _rotate(row[: 2 * width // 3], rotation[0, token], rotation[1, token])
        for channel in range(width):
            target[channel] = _stored_like(target[channel], row[channel])


@_kernel
def _activate(row: Floats, linear: np.float32, cubic: np.float32) -> None:
    # sigmoid(2u) = (1 + sinh u / cosh u) / 2, and a short series for sinh is right within 0.0002.
    half, one = np.float32(0.5), np.float32(1)
    for channel in range(len(row)):
        x = row[channel]
        u = min(max(half * x * (linear + cubic * x * x), np.float32(-9)), np.float32(9))
        square = u * u
        series = np.float32(1 / 120) + square * np.float32(1 / 4000)
        sinh = u * (one + square * (np.float32(1 / 6) + square * series))
        row[channel] = half * x * (one + sinh / np.sqrt(one + sinh * sinh))


@_kernel
def _rotate(row: Floats, cos: Floats, sin: Floats) -> None:
    half = len(cos) // 2
    later_cos, later_sin = cos[half:], sin[half:]
    for start in range(0, len(row), 2 * half):
        first, second = row[start : start + half], row[start + half : start + 2 * half]
        for pair in range(half):
            one, other = first[pair], second[pair]
            first[pair] = one * cos[pair] + other * sin[pair]
            second[pair] = other * later_cos[pair] + one * later_sin[pair]


@_kernel
def _quantise_row(
    row: Values, mean: Floats, largest: int, integers: NDArray[np.int8]
) -> np.float32:
    # Magnitudes are ordered as their bits are, and a maximum of integers is vectorised.
    peak = np.int32(0)
    for channel in range(len(row)):
        bits = np.float32(_load(row[channel]) - mean[channel]).view(np.int32)
        peak = max(peak, np.int32(bits & 0x7FFFFFFF))
    scale = np.float32(np.int32(peak).view(np.float32) / largest + 1e-20)
    inverse = np.float32(1) / scale
    for channel in range(len(row)):
        integers[channel] = np.int32(np.rint((_load(row[channel]) - mean[channel]) * inverse))
    return scale


@_kernel
def _load(stored: np.float32 | np.uint16) -> np.float32:
    if isinstance(stored, np.uint16):
        return np.uint32(np.uint32(stored) << 16).view(np.float32)
    return stored


@_kernel
def _stored_like(example: np.float32 | np.uint16, value: np.float32) -> np.float32 | np.uint16:
    if isinstance(example, np.uint16):
        return np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return value
