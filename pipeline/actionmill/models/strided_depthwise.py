"""Strided depthwise convolution with a fast gradient.

On a CPU in bf16, oneDNN takes ten times as long for such a layer's input gradient as for an
unstrided one's. With zeros between the output's gradients, the unstrided kernel does the same.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.layer = layer
        return functional.conv2d(x, weight, None, layer.stride, layer.padding, 1, layer.groups)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        stride, padding, groups = ctx.layer.stride, ctx.layer.padding, ctx.layer.groups
        spread = torch.zeros_like(x)
        spread[..., :: stride[0], :: stride[1]] = slope
        return (
            functional.conv2d(spread, weight.flip(2, 3), None, 1, padding, 1, groups),
            conv2d_weight(x, weight.shape, slope, stride, padding, 1, groups),
            None,
        )


class StridedDepthwise(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        return _Convolution.apply(x.to(kind), self.weight.to(kind), self)


def qualifies(layer: nn.Module) -> bool:
    """Whether `StridedDepthwise` can take the layer's place."""
    return (
        type(layer) is nn.Conv2d
        and layer.groups == layer.in_channels == layer.out_channels > 1
        and max(layer.stride) > 1
        and layer.padding == tuple((side - 1) / 2 for side in layer.kernel_size)
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and layer.bias is None
    )
