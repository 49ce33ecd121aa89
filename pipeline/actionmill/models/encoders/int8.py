"""Linear layers with int8 matrix products, which a recent x86 CPU does faster than bf16 ones.

Scales come from the tokens at hand, so there is no calibration set. The conversions around the
product are compiled loops: as separate torch operations they cost half as much as the product.
"""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from actionmill.runtime.compiling import compiled

Bfloat16Bits = NDArray[np.uint16]  # NumPy has no bf16; it is the upper half of a float32
Floats = NDArray[np.float32]

_LARGEST = 127
_CALLS_BEFORE_PACKING = 8
_compiled = compiled(nogil=True, fastmath=True, error_model="numpy")


class Int8Linear(nn.Module):
    """Applies weights (out, in) and a bias (out,) to tokens on the CPU: (..., in) to (..., out).

    Each output channel and each token has its own scale. A transformer's tokens share a few huge
    channels, which would leave few levels for the others. So the mean token is taken out of all,
    and goes through the product as one more row.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        integers, self.scales = _quantise_rows(weight.detach().float().contiguous().numpy())
        self._integers = torch.from_numpy(integers)
        self.int8_weights, self._calls = weight.numel(), itertools.count()
        self.unscaled = torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.long)
        # As an array, it stays fp32 when the network around it is cast.
        self.bias = bias.detach().float().numpy().copy()

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2).bfloat16().contiguous()
        integers, token_scales = _quantise(_bits(rows))
        product = self._multiply(torch.from_numpy(integers)).numpy()
        result = torch.empty(len(rows), len(self.bias), dtype=torch.bfloat16)
        _dequantise(product, token_scales, self.scales, self.bias, _bits(result))
        return result.unflatten(0, tokens.shape[:-1]).to(tokens.dtype)

    def _multiply(self, rows: Tensor) -> Tensor:
        """Exact in both ways. Packing the weights takes long, and pays only over many clips."""
        weights = self._integers
        if next(self._calls) == _CALLS_BEFORE_PACKING:
            weights = self._integers = torch.ops.onednn.qlinear_prepack(weights, None)
        if not weights.is_mkldnn:
            return torch._int_mm(rows, weights.T).float()
        plain_output: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""
        return torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, 0, weights, *self.unscaled, *plain_output
        )


def _bits(tensor: Tensor) -> Bfloat16Bits:
    return tensor.detach().view(torch.uint16).numpy()


@_compiled
def _quantise(tokens: Bfloat16Bits) -> tuple[NDArray[np.int8], Floats]:
    """Integers (N + 1, D) and scales (N + 1,): the tokens less their mean, then that mean."""
    count, width = tokens.shape
    integers, scales = np.empty((count + 1, width), np.int8), np.empty(count + 1, np.float32)
    mean, row = np.zeros(width, np.float32), np.empty(width, np.float32)
    for token in range(count):
        for channel in range(width):
            mean[channel] += _to_float(tokens[token, channel])
    mean /= np.float32(count)
    scales[count] = _quantise_row(mean, integers[count])
    mean = integers[count] * scales[count]  # the tokens then make up for its rounding
    for token in range(count):
        for channel in range(width):
            row[channel] = _to_float(tokens[token, channel]) - mean[channel]
        scales[token] = _quantise_row(row, integers[token])
    return integers, scales


@_compiled
def _quantise_rows(rows: Floats) -> tuple[NDArray[np.int8], Floats]:
    integers, scales = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        scales[row] = _quantise_row(rows[row], integers[row])
    return integers, scales


@_compiled
def _quantise_row(row: Floats, integers: NDArray[np.int8]) -> np.float32:
    # Magnitudes are ordered as their bits are, and a maximum of integers is vectorised.
    bits, largest = row.view(np.int32), np.int32(0)
    for channel in range(len(row)):
        largest = max(largest, np.int32(bits[channel] & 0x7FFFFFFF))
    scale = np.float32(np.int32(largest).view(np.float32) / _LARGEST + 1e-20)
    inverse = np.float32(1) / scale
    for channel in range(len(row)):
        integers[channel] = np.int32(np.rint(row[channel] * inverse))
    return scale


@_compiled
def _dequantise(
    product: Floats,
    token_scales: Floats,
    channel_scales: Floats,
    bias: Floats,
    result: Bfloat16Bits,
) -> None:
    count, width = result.shape
    offset = product[count] * token_scales[count] * channel_scales + bias
    for token in range(count):
        scale = token_scales[token]
        for channel in range(width):
            value = product[token, channel] * scale * channel_scales[channel]
            result[token, channel] = _to_bfloat16(value + offset[channel])


@_compiled
def _to_float(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@_compiled
def _to_bfloat16(value: np.float32) -> np.uint16:
    return np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
