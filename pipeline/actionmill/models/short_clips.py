"""3D convolution that is right on clips shorter than its kernel.

On a CPU in bf16, oneDNN gives such clips a wrong gradient for the weights, without any error.
Padding the clip beforehand avoids that case.
"""

from torch import Tensor, nn
from torch.nn import functional


def convolve(layer: nn.Conv3d, x: Tensor, weight: Tensor, groups: int) -> Tensor:
    reach = layer.dilation[0] * (layer.kernel_size[0] - 1) + 1
    padding = list(layer._reversed_padding_repeated_twice[::-2])
    if x.shape[2] < reach and padding[0]:
        x = functional.pad(x, (0, 0, 0, 0, padding[0], padding[0]))
        padding[0] = 0
    return functional.conv3d(x, weight, layer.bias, layer.stride, padding, layer.dilation, groups)


class PaddingConv3d(nn.Conv3d):
    def forward(self, x: Tensor) -> Tensor:
        return convolve(self, x, self.weight, self.groups)


def qualifies(layer: nn.Module) -> bool:
    """Whether `PaddingConv3d` can take the layer's place."""
    if type(layer) is not nn.Conv3d or layer.padding_mode != "zeros":
        return False
    sides = layer._reversed_padding_repeated_twice
    return sides[::2] == sides[1::2]
