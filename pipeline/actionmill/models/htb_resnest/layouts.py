"""Moves a clip's channels first or last in memory. Sorting needs the one, convolutions the other.

On a CPU, torch transposes a single matrix block by block, and anything else up to five times as
slowly. So these go clip by clip, in the backward pass too.
"""

from typing import Any

import torch
from torch import Tensor


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        result = matrices.new_empty(matrices.mT.shape)
        for source, target in zip(matrices.contiguous(), result, strict=True):
            target.copy_(source.T)
        return result

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        return _Transpose.apply(slope)


def _transposed(matrices: Tensor) -> Tensor:
    if matrices.is_cpu and not torch.compiler.is_compiling() and not matrices.mT.is_contiguous():
        return _Transpose.apply(matrices)
    return matrices.mT.contiguous()


def channels_first(x: Tensor) -> Tensor:
    """For (N, C, T, H, W)."""
    return _transposed(x.movedim(1, -1).flatten(1, 3)).view(x.shape)


def channels_last(x: Tensor) -> Tensor:
    return _transposed(x.flatten(2)).unflatten(1, x.shape[2:]).movedim(-1, 1)
