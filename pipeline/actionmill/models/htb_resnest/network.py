"""HTB-ResNeSt's blocks and trunk."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from actionmill.models.htb_resnest.factorised import (
    Average,
    Kernels,
    Maximum,
    Triple,
    pointwise,
    with_norm,
)
from actionmill.models.htb_resnest.histogram import GatedFeedForward, HistogramAttention
from actionmill.models.network import Network, Pathway
from actionmill.models.tuning import channels_last

if TYPE_CHECKING:
    from actionmill.models.htb_resnest.options import Options

EXPANSION = 4
_RADIX, _CARDINALITY = 2, 2
_SHALLOW_BLOCKS = 2


def kernels_of(options: Options) -> Kernels:
    return Kernels(options.temporal_kernel, options.spatial_kernel, options.factorised)


def stride_at(level: int) -> Triple:
    return 2 if level else 1, 2, 2


class Aggregation(nn.Module):
    """Convolution, pooling and the histogram transformer, beside a light skip path."""

    def __init__(
        self,
        convolution: nn.Sequential,
        channels_in: int,
        channels: int,
        level: int,
        options: Options,
    ) -> None:
        super().__init__()
        kernels, stride = kernels_of(options), stride_at(level)
        self.convolution = convolution
        # A pretrained stage is wider than the paper's. Its other channels pass the transformer by.
        self._transformed = min(channels, options.width << level)
        self.transformer = nn.Sequential()
        if options.histogram:
            self.transformer.append(HistogramAttention(self._transformed, 1 << level, kernels))
            self.transformer.append(GatedFeedForward(self._transformed, kernels))
        self.skip = nn.Sequential(
            Average(stride), pointwise(channels_in, channels), *kernels.depthwise(channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.convolution(x)
        if y.shape[1] == self._transformed:
            return self.transformer(y) + self.skip(x)
        first, rest = y.tensor_split([self._transformed], 1)
        return torch.cat([self.transformer(channels_last(first)), rest], 1) + self.skip(x)


class SplitAttention(nn.Module):
    """Each channel takes a mix of its splits, weighted by what the whole clip shows."""

    def __init__(self, width: int, kernels: Kernels, cardinality: int = _CARDINALITY) -> None:
        super().__init__()
        self._cardinality = cardinality
        self.splits = nn.Sequential(*kernels.dense(width, _RADIX * width, _RADIX * cardinality))
        hidden = max(width * _RADIX // 4, 32)
        self.weigh = nn.Sequential(
            nn.Conv2d(width, hidden, 1, groups=cardinality),
            nn.BatchNorm2d(hidden),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden, _RADIX * width, 1, groups=cardinality),
        )

    def forward(self, x: Tensor) -> Tensor:
        splits = self.splits(x).movedim(1, -1).unflatten(-1, (_RADIX, -1))  # (N, T, H, W, R, C)
        logits = self.weigh(splits.sum(4).mean((1, 2, 3))[..., None, None])
        by_group = logits.reshape(x.shape[0], self._cardinality, _RADIX, -1)
        weights = by_group.transpose(1, 2).softmax(1)
        return (splits * weights.flatten(2)[:, None, None, None]).sum(4).movedim(-1, 1)


class Residual(nn.Module):
    def __init__(
        self,
        channels_in: int,
        width: int,
        strides: bool,
        options: Options,
        kernels: Kernels,
        cardinality: int = _CARDINALITY,
    ) -> None:
        super().__init__()
        channels = EXPANSION * width
        expansion = with_norm(pointwise(width, channels))
        nn.init.zeros_(expansion[-1].get_parameter("weight"))  # a block starts as its shortcut
        self.residual = nn.Sequential(
            *with_norm(pointwise(channels_in, width)),
            nn.ReLU(inplace=True),
            *(
                [SplitAttention(width, kernels, cardinality)]
                if options.split_attention
                else kernels.dense(width, width)
            ),
            *([Average((1, 2, 2), side=3)] if strides else []),
            *expansion,
            nn.Dropout3d(options.channel_drop),
        )
        self.shortcut = nn.Sequential(
            *([Average((1, 2, 2))] if strides else []),
            *(with_norm(pointwise(channels_in, channels)) if channels_in != channels else []),
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu_()


def trunk_from_scratch(options: Options, classes: int) -> Trunk:
    kernels, body, channels = kernels_of(options), nn.Sequential(), 3
    for level in range(4):
        width, pool = options.width << level, Maximum(stride_at(level))
        convolution = nn.Sequential(*kernels.dense(channels, width), pool)
        body.append(Aggregation(convolution, channels, width, level, options))
        channels = width
    for stage, count in enumerate(options.blocks):
        width = 4 * options.width << stage
        for number in range(count):
            body.append(Residual(channels, width, bool(stage and not number), options, kernels))
            channels = EXPANSION * width
    return Trunk(body, channels, options, classes)


class Trunk(Pathway):
    def __init__(self, body: nn.Sequential, channels: int, options: Options, classes: int) -> None:
        super().__init__(
            reads="clip", body=body, width=options.hidden, classes=classes, dropout=options.dropout
        )
        self.hidden = nn.Linear(channels, options.hidden)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.hidden(self.body(*inputs).mean((2, 3, 4))).relu()

    def blocks(self) -> list[nn.Module]:
        # The first block alone holds half of the activations, so it is recomputed in parts.
        return [
            part
            for block in self.body
            for part in (
                [block.convolution, *block.transformer]
                if isinstance(block, Aggregation)
                else [block]
            )
        ]


class HTBResNeSt(Network):
    is_static = True

    def __init__(self, trunk: Trunk, options: Options) -> None:
        super().__init__(rgb=trunk)
        self._freeze = options.freeze

    def frozen_after_warmup(self) -> list[nn.Module]:
        shallow = [each for each in self.modules() if isinstance(each, Aggregation)]
        del shallow[_SHALLOW_BLOCKS if self._freeze != "nothing" else 0 :]
        if self._freeze == "blocks":
            return [*shallow]
        return [path for block in shallow for path in (block.convolution, block.skip)]
