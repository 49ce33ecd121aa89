"""3D convolution that trains rightly on clips of a few frames.

On a CPU in bf16, oneDNN gives a wrong gradient for the weights, without any error, if a clip is
shorter than the kernel. With AMX it does so for most large clips of under five frames, and may
crash. Such clips go through a 2D convolution instead, with each frame's neighbours as channels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_FEWEST_FRAMES = 5


def is_short(layer: nn.Conv2d | nn.Conv3d, x: Tensor) -> bool:
    """Whether oneDNN must not get these clips (N, C, T, H, W) as they are."""
    return x.shape[2] < max(_reach(layer), _FEWEST_FRAMES) and x.is_cpu and layer.training


def _reach(layer: nn.Conv2d | nn.Conv3d) -> int:
    return layer.dilation[0] * (layer.kernel_size[0] - 1) + 1


def convolve(layer: nn.Conv3d, x: Tensor, weight: Tensor, groups: int) -> Tensor:
    stride, dilation = layer.stride, layer.dilation
    padding = layer._reversed_padding_repeated_twice[::-2]
    reach = _reach(layer)
    if not is_short(layer, x):
        return functional.conv3d(x, weight, layer.bias, stride, padding, dilation, groups)
    frames = x.movedim(1, -1).unflatten(-1, (groups, -1))  # (N, T, H, W, groups, channels)
    if padding[0]:
        frames = functional.pad(frames, (0,) * 8 + (padding[0],) * 2)
    starts = frames.shape[1] - reach + 1
    taps = [frames[:, tap : tap + starts : stride[0]] for tap in range(0, reach, dilation[0])]
    images = (torch.cat(taps, -1) if reach > 1 else taps[0]).flatten(4).flatten(0, 1).movedim(-1, 1)
    flat = weight.transpose(1, 2).flatten(1, 2)
    result = functional.conv2d(
        images, flat, layer.bias, stride[1:], padding[1:], dilation[1:], groups
    )
    return result.unflatten(0, (x.shape[0], -1)).transpose(1, 2)


class ShortClipConv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        return convolve(self, x, self.weight, self.groups)


def qualifies(layer: nn.Module) -> bool:
    """Whether `ShortClipConv3d` can take the layer's place."""
    if type(layer) is not nn.Conv3d or layer.padding_mode != "zeros":
        return False
    sides = layer._reversed_padding_repeated_twice
    return sides[::2] == sides[1::2]
