"""The compiled loops before and after an int8 matrix product.

Each does in one pass over the tokens what takes torch several. Arrays of tokens (N, D) are float32,
or the bits of bf16. An empty array stands for a step that is left out.
"""

import numpy as np
from numpy.typing import NDArray

from actionmill.runtime.compiling import compiled

Floats = NDArray[np.float32]
Tokens = NDArray[np.float32 | np.uint16]  # NumPy has no bf16; it is the upper half of a float32

LARGEST = 127
_compiled = compiled(nogil=True, fastmath=True, error_model="numpy")


@_compiled
def quantise_weights(rows: Floats, largest: int) -> tuple[NDArray[np.int8], Floats]:
    integers, scales = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    zeros = np.zeros(rows.shape[1], np.float32)
    for row in range(len(rows)):
        scales[row] = _quantise_row(rows[row], zeros, largest, integers[row])
    return integers, scales


@_compiled
def quantise(tokens: Tokens) -> tuple[NDArray[np.int8], Floats]:
    """Integers (N + 1, D) and scales (N + 1,): the tokens less their mean, then that mean."""
    count, width = tokens.shape
    integers, scales = np.empty((count + 1, width), np.int8), np.empty(count + 1, np.float32)
    mean = np.zeros(width, np.float32)
    for token in range(count):
        for channel in range(width):
            mean[channel] += _load(tokens[token, channel])
    mean /= np.float32(count)
    scales[count] = _quantise_row(mean, np.zeros_like(mean), LARGEST, integers[count])
    mean = integers[count] * scales[count]  # the tokens then make up for its rounding
    for token in range(count):
        scales[token] = _quantise_row(tokens[token], mean, LARGEST, integers[token])
    return integers, scales


@_compiled
def normalise(tokens: Tokens, gain: Floats, shift: Floats, epsilon: float) -> Tokens:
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
            target[channel] = _like(row[0], value)
    return result


@_compiled
def dequantise(
    product: Tokens,
    token_scales: Floats,
    channel_scales: Floats,
    bias: Floats,
    gate: Floats,
    shortcut: Tokens,
    rotation: Floats,
) -> None:
    """Turns the product with the rows of `quantise` into the layer's output, in place.

    `gate` holds a and b of the activation x · sigmoid(ax + bx³). `shortcut` (N, D) is added.
    `rotation` (2, N, head width) turns the first two thirds of the channels, the queries and keys.
    """
    count, width = len(product) - 1, product.shape[1]
    offset, row = np.empty(width, np.float32), np.empty(width, np.float32)
    for channel in range(width):
        mean = _load(product[count, channel]) * token_scales[count]
        offset[channel] = mean * channel_scales[channel] + bias[channel]
    for token in range(count):
        target, scale = product[token], token_scales[token]
        for channel in range(width):
            row[channel] = (
                _load(target[channel]) * scale * channel_scales[channel] + offset[channel]
            )
        if gate.size:
            _activate(row, gate[0], gate[1])
        if shortcut.size:
            for channel in range(width):
                row[channel] += _load(shortcut[token, channel])
        if rotation.size:
            _rotate(row[: 2 * width // 3], rotation[0, token], rotation[1, token])
        for channel in range(width):
            target[channel] = _like(target[channel], row[channel])


@_compiled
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


@_compiled
def _rotate(row: Floats, cos: Floats, sin: Floats) -> None:
    half = len(cos) // 2
    later_cos, later_sin = cos[half:], sin[half:]
    for start in range(0, len(row), 2 * half):
        first, second = row[start : start + half], row[start + half : start + 2 * half]
        for pair in range(half):
            one, other = first[pair], second[pair]
            first[pair] = one * cos[pair] + other * sin[pair]
            second[pair] = other * later_cos[pair] + one * later_sin[pair]


@_compiled
def _quantise_row(
    row: Tokens, mean: Floats, largest: int, integers: NDArray[np.int8]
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


@_compiled
def _load(stored: np.float32 | np.uint16) -> np.float32:
    if isinstance(stored, np.uint16):
        return np.uint32(np.uint32(stored) << 16).view(np.float32)
    return stored


@_compiled
def _like(example: np.float32 | np.uint16, value: np.float32) -> np.float32 | np.uint16:
    if isinstance(example, np.uint16):
        return np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return value
