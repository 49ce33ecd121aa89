"""Linear layers with int8 matrix products, which an x86 CPU does faster than bf16 or fp32 ones.

Scales come from the tokens at hand, so there is no calibration set.
"""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from actionmill.models.encoders import int8_kernels as kernels
from actionmill.models.encoders.layers import QuickGELU

_CALLS_BEFORE_PACKING = 8
# a and b in x · sigmoid(ax + bx³)
_GATES = {nn.GELU: (1.5958, 0.07135), QuickGELU: (QuickGELU.SLOPE, 0), nn.Identity: ()}
_NO_ROTATION = np.empty((0, 0, 0), np.float32)


class Int8Projection(nn.Module):
    """Does what `Projection` does, on the CPU, with weights (out, in) and a bias (out,).

    Each output channel and each token has its own scale. A transformer's tokens share a few huge
    channels, which would leave few levels for the others. So the mean token is taken out of all,
    and goes through the product as one more row.

    Tokens are (N, in), or (images, N, in) with a class token first. That token is far from the mean
    and becomes the feature, so its rounding error goes through as another row.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        norm: nn.LayerNorm | None = None,
        activation: nn.Module | None = None,
    ) -> None:
        super().__init__()
        # Without VNNI instructions, pairs of products are summed in 16 bits, and would overflow.
        self._has_vnni = torch.cpu._is_vnni_supported()
        largest = kernels.LARGEST if self._has_vnni else kernels.LARGEST // 2
        integers, self._scales = kernels.quantise_weights(_floats(weight), largest)
        self._integers = torch.from_numpy(integers)
        self.int8_weights, self._calls = weight.numel(), itertools.count()
        self._unscaled = torch.ones(len(weight)), torch.zeros(len(weight), dtype=torch.long)
        # As arrays, they stay fp32 when the network around them is cast.
        self._bias = _floats(bias).copy()
        self._norm = norm and (_floats(norm.weight), _floats(norm.bias), norm.eps)
        self._gate = np.array(_GATES[type(activation or nn.Identity())], np.float32)
        if not self._has_vnni:
            self._pack()

    def forward(
        self, tokens: Tensor, *, shortcut: Tensor | None = None, rotation: Tensor | None = None
    ) -> Tensor:
        rows = _rows(tokens)
        refined = np.arange(0, len(rows), tokens.shape[1]) if tokens.dim() == 3 else np.arange(0)
        normalised = kernels.normalise(rows, *self._norm) if self._norm else rows
        integers, scales = kernels.quantise(normalised, refined)
        product = self._multiply(torch.from_numpy(integers), tokens.dtype)
        kernels.dequantise(
            _rows(product),
            scales,
            refined,
            self._scales,
            self._bias,
            self._gate,
            rows[:0] if shortcut is None else _rows(shortcut),
            _NO_ROTATION if rotation is None else rotation.numpy(),
        )
        return product[: len(rows)].unflatten(0, tokens.shape[:-1])

    def _pack(self) -> None:
        self._integers = torch.ops.onednn.qlinear_prepack(self._integers, None)

    def _multiply(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """The same in both ways. Packing the weights takes long, and pays only over many clips."""
        if next(self._calls) == _CALLS_BEFORE_PACKING and self._has_vnni:
            self._pack()
        weights, zero = self._integers, 0
        if not weights.is_mkldnn:
            return torch._int_mm(rows, weights.T).to(dtype)
        if not self._has_vnni:  # AVX2 multiplies unsigned bytes with signed ones
            rows, zero = rows.view(torch.uint8).bitwise_xor_(128), 128
        plain_output: tuple[object, ...] = None, 1.0, 0, dtype, "none", [], ""
        return torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, zero, weights, *self._unscaled, *plain_output
        )


def _floats(tensor: Tensor) -> kernels.Floats:
    return tensor.detach().float().contiguous().numpy()


def _rows(tokens: Tensor) -> kernels.Values:
    rows = tokens.detach().flatten(0, -2).contiguous()
    return (rows.view(torch.uint16) if rows.dtype == torch.bfloat16 else rows).numpy()
