"""Convolutions and pooling over space and time, with whole or factorised kernels."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models import short_clips

Triple = tuple[int, int, int]


def as_frames(x: Tensor) -> Tensor:
    """(N, C, T, H, W) as (N × T, C, H, W): a view, where the channels are last in memory."""
    return x.transpose(1, 2).flatten(0, 1)


def as_clips(frames: Tensor, count: int) -> Tensor:
    return frames.movedim(1, -1).unflatten(0, (count, -1)).movedim(-1, 1)


def as_columns(x: Tensor) -> Tensor:
    """(N, C, T, H, W) as (N, C, T, H × W). A plain `flatten` would lose the layout if N is 1."""
    return x.movedim(1, -1).flatten(2, 3).movedim(-1, 1)


def from_columns(columns: Tensor, size: torch.Size) -> Tensor:
    return columns.movedim(1, -1).unflatten(2, size).movedim(-1, 1)


class Conv(nn.Conv3d):
    """Keeps the size. A flat kernel runs in 2D, which is far faster for depthwise ones.

    A depthwise one also takes a multiple of its channels, and then repeats its kernels.
    """

    def __init__(self, channels_in: int, channels: int, kernel: Triple, groups: int = 1) -> None:
        time, height, width = (side // 2 for side in kernel)
        super().__init__(channels_in, channels, kernel, 1, (time, height, width), 1, groups, False)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight)

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        groups, (time, height, width) = self.groups, (side // 2 for side in self.kernel_size)
        if (sharing := x.shape[1] // self.in_channels) > 1:
            weight, groups = weight.repeat(sharing, 1, 1, 1, 1), sharing * groups
        convolve = partial(functional.conv2d, bias=self.bias, groups=groups)
        if not time:
            frames, flat = as_frames(x), partial(convolve, padding=(height, width))
            if height > 1 and groups == x.shape[1] and x.is_cpu and self.training:
                # oneDNN takes six times as long for such a kernel's gradient in bf16 as in fp32.
                with torch.autocast("cpu", enabled=False):
                    frames = flat(frames.to(weight.dtype), weight.squeeze(2)).to(x.dtype)
            else:
                frames = flat(frames, weight.squeeze(2))
            return as_clips(frames, x.shape[0])
        if not height:
            pixels = convolve(as_columns(x), weight.squeeze(4), padding=(time, 0))
            return from_columns(pixels, x.shape[3:])
        return short_clips.convolve(self, x, weight, groups)


class _Pooling(nn.Module):
    """In space and then in time. In 3D, a CPU has no average for bf16, and a slow maximum."""

    def __init__(self, in_space: nn.Module, in_time: nn.Module | None) -> None:
        super().__init__()
        self.in_space, self.in_time = in_space, in_time

    def forward(self, x: Tensor) -> Tensor:
        x = as_clips(self.in_space(as_frames(x)), x.shape[0])
        return from_columns(self.in_time(as_columns(x)), x.shape[3:]) if self.in_time else x


class Average(_Pooling):
    """The window is the stride, or `side` wide with padding."""

    def __init__(self, stride: Triple, side: int | None = None) -> None:
        super().__init__(
            nn.AvgPool2d(side, stride[1:], side // 2)
            if side
            else nn.AvgPool2d(stride[1:], ceil_mode=True),
            nn.AvgPool2d((stride[0], 1), ceil_mode=True) if stride[0] > 1 else None,
        )


class Maximum(_Pooling):
    def __init__(self, stride: Triple) -> None:
        super().__init__(
            nn.MaxPool2d(stride[1:], ceil_mode=True),
            nn.MaxPool2d((stride[0], 1), ceil_mode=True) if stride[0] > 1 else None,
        )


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

    def depthwise(self, channels: int, side: int | None = None) -> list[Conv]:
        shapes = self._shapes(side or self.spatial)
        return [Conv(channels, channels, kernel, groups=channels) for kernel in shapes]

    def _shapes(self, side: int) -> list[Triple]:
        if self.factorised:
            return [(1, side, side), (self.temporal, 1, 1)]
        return [(self.temporal, side, side)]
