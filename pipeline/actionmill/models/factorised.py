"""Convolutions and pooling over space and time, with whole or factorised kernels."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

Triple = tuple[int, int, int]


def as_frames(x: Tensor) -> Tensor:
    """(N, C, T, H, W) as (N × T, C, H, W): a view, where the channels are last in memory."""
    return x.transpose(1, 2).flatten(0, 1)


def as_clips(frames: Tensor, count: int) -> Tensor:
    return frames.unflatten(0, (count, -1)).transpose(1, 2)


class Conv(nn.Conv3d):
    """Keeps the size. A flat kernel runs in 2D, which is far faster for depthwise ones."""

    def __init__(
        self, channels_in: int, channels: int, kernel: Triple, groups: int = 1, dilation: int = 1
    ) -> None:
        time, height, width = (side // 2 for side in kernel)
        padding = time, height * dilation, width * dilation
        super().__init__(
            channels_in, channels, kernel, 1, padding, (1, dilation, dilation), groups, bias=False
        )

    def forward(self, x: Tensor) -> Tensor:
        time, height, _ = self.kernel_size
        if time == 1:
            return as_clips(self._in_2d(as_frames(x), self.weight.squeeze(2), 1), len(x))
        if height == 1:
            return self._in_2d(x.flatten(3), self.weight.squeeze(4), 0).unflatten(3, x.shape[3:])
        return super().forward(x)

    def _in_2d(self, x: Tensor, weight: Tensor, first_axis: int) -> Tensor:
        axes = slice(first_axis, first_axis + 2)
        return functional.conv2d(
            x, weight, self.bias, 1, self.padding[axes], self.dilation[axes], self.groups
        )


class Average(nn.Module):
    """Average pooling in space and then in time: a CPU has none in 3D for bf16.

    The window is the stride, or `side` wide with padding.
    """

    def __init__(self, stride: Triple, side: int | None = None) -> None:
        super().__init__()
        self.in_space = (
            nn.AvgPool2d(side, stride[1:], side // 2)
            if side
            else nn.AvgPool2d(stride[1:], ceil_mode=True)
        )
        self.in_time = nn.AvgPool2d((stride[0], 1), ceil_mode=True) if stride[0] > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        x = as_clips(self.in_space(as_frames(x)), len(x))
        return self.in_time(x.flatten(3)).unflatten(3, x.shape[3:]) if self.in_time else x


def pointwise(channels_in: int, channels: int) -> Conv:
    return Conv(channels_in, channels, (1, 1, 1))


def with_norm(conv: Conv) -> list[nn.Module]:
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return [conv, nn.BatchNorm3d(conv.out_channels)]


@dataclass(frozen=True)
class Kernels:
    temporal: int
    spatial: int
    factorised: bool

    def dense(self, channels_in: int, channels: int, groups: int = 1) -> list[nn.Module]:
        """Each convolution is followed by batch norm and ReLU."""
        layers: list[nn.Module] = []
        for kernel in self._shapes(self.spatial):
            conv = Conv(channels if layers else channels_in, channels, kernel, groups)
            layers += [*with_norm(conv), nn.ReLU(inplace=True)]
        return layers

    def depthwise(self, channels: int, side: int | None = None, dilation: int = 1) -> list[Conv]:
        return [
            Conv(channels, channels, kernel, channels, dilation if kernel[1] > 1 else 1)
            for kernel in self._shapes(side or self.spatial)
        ]

    def _shapes(self, side: int) -> list[Triple]:
        if self.factorised:
            return [(1, side, side), (self.temporal, 1, 1)]
        return [(self.temporal, side, side)]
