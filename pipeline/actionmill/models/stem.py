"""A network's first convolution, for a CPU in bf16.

oneDNN multiplies along the channels, and three colours leave most of its vectors empty. Here four
neighbouring pixels become the channels of one, and two neighbouring outputs too. With the channels
last in memory, neither takes a copy, and the layer takes under half the time.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models import short_clips

_SIDE, _STRIDE, _PIXELS = 7, 2, 4


class Stem(nn.Module):
    def __init__(self, layer: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        if x.shape[-1] % _PIXELS or (x.dim() == 5 and short_clips.is_short(layer, x)):
            return layer(x)
        # The kernels of the two outputs, side by side over the three groups of pixels they reach.
        shifted = [functional.pad(layer.weight, (1 + at, 4 - at)) for at in (0, _STRIDE)]
        weight = torch.cat(shifted).unflatten(-1, (-1, _PIXELS)).movedim(-1, 1).flatten(1, 2)
        bias = None if layer.bias is None else layer.bias.repeat(2)
        folded = x.movedim(1, -1).unflatten(-2, (-1, _PIXELS)).flatten(-2).movedim(-1, 1)
        convolve = functional.conv3d if x.dim() == 5 else functional.conv2d
        stride, padding = (*layer.stride[:-1], 1), (*layer.padding[:-1], 1)
        result = convolve(folded, weight, bias, stride, padding)
        return result.movedim(1, -1).unflatten(-1, (2, -1)).flatten(-3, -2).movedim(-1, 1)


def with_fast_stem(layer: nn.Module) -> nn.Module:
    """A `Stem` for a layer that is one, and otherwise the layer."""
    if type(layer) not in (nn.Conv2d, nn.Conv3d, short_clips.ShortClipConv3d):
        return layer
    assert isinstance(layer, nn.Conv2d | nn.Conv3d)
    across = layer.kernel_size[-1], layer.stride[-1], layer.padding[-1]
    is_plain = (layer.groups, max(layer.dilation), layer.padding_mode) == (1, 1, "zeros")
    is_stem = is_plain and layer.in_channels == 3 and across == (_SIDE, _STRIDE, _SIDE // 2)
    return Stem(layer) if is_stem else layer
