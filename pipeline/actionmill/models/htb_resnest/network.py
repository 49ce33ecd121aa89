"""HTB-ResNeSt's blocks and trunk."""

from torch import Tensor, nn

from actionmill.models.htb_resnest import Options
from actionmill.models.htb_resnest.factorised import Average, Kernels, pointwise, with_norm
from actionmill.models.htb_resnest.histogram import GatedFeedForward, HistogramAttention
from actionmill.models.network import Network, Pathway

_RADIX, _CARDINALITY, _EXPANSION = 2, 2, 4
_SHALLOW_BLOCKS = 2


class Aggregation(nn.Module):
    """Convolution, pooling and the histogram transformer, beside a light skip path."""

    def __init__(self, channels_in: int, level: int, options: Options, kernels: Kernels) -> None:
        super().__init__()
        channels, stride = options.width << level, (2 if level else 1, 2, 2)
        self.convolution = nn.Sequential(
            *kernels.dense(channels_in, channels), nn.MaxPool3d(stride, ceil_mode=True)
        )
        self.transformer = nn.Sequential()
        if options.histogram:
            self.transformer.append(HistogramAttention(channels, 1 << level, kernels))
            self.transformer.append(GatedFeedForward(channels, kernels))
        self.skip = nn.Sequential(
            Average(stride), pointwise(channels_in, channels), *kernels.depthwise(channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.transformer(self.convolution(x)) + self.skip(x)


class SplitAttention(nn.Module):
    """Each channel takes a mix of its splits, weighted by what the whole clip shows."""

    def __init__(self, width: int, kernels: Kernels) -> None:
        super().__init__()
        self.splits = nn.Sequential(*kernels.dense(width, _RADIX * width, _RADIX * _CARDINALITY))
        hidden = max(width * _RADIX // 4, 32)
        self.weigh = nn.Sequential(
            nn.Conv2d(width, hidden, 1, groups=_CARDINALITY),
            nn.BatchNorm2d(hidden),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden, _RADIX * width, 1, groups=_CARDINALITY),
        )

    def forward(self, x: Tensor) -> Tensor:
        splits = self.splits(x).movedim(1, -1).unflatten(-1, (_RADIX, -1))  # (N, T, H, W, R, C)
        logits = self.weigh(splits.sum(4).mean((1, 2, 3))[..., None, None])
        weights = logits.reshape(x.shape[0], _CARDINALITY, _RADIX, -1).transpose(1, 2).softmax(1)
        return (splits * weights.flatten(2)[:, None, None, None]).sum(4).movedim(-1, 1)


class Residual(nn.Module):
    def __init__(
        self, channels_in: int, width: int, strides: bool, options: Options, kernels: Kernels
    ) -> None:
        super().__init__()
        channels = _EXPANSION * width
        expansion = with_norm(pointwise(width, channels))
        nn.init.zeros_(expansion[-1].get_parameter("weight"))  # a block starts as its shortcut
        self.residual = nn.Sequential(
            *with_norm(pointwise(channels_in, width)),
            nn.ReLU(inplace=True),
            *(
                [SplitAttention(width, kernels)]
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


class Trunk(Pathway):
    def __init__(self, options: Options, classes: int) -> None:
        kernels = Kernels(options.temporal_kernel, options.spatial_kernel, options.factorised)
        body, channels = nn.Sequential(), 3
        for level in range(4):
            body.append(Aggregation(channels, level, options, kernels))
            channels = options.width << level
        for stage, count in enumerate(options.blocks):
            width = 4 * options.width << stage
            for number in range(count):
                body.append(Residual(channels, width, bool(stage and not number), options, kernels))
                channels = _EXPANSION * width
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

    def __init__(self, options: Options, classes: int) -> None:
        super().__init__(rgb=Trunk(options, classes))
        self._freeze = options.freeze

    def frozen_after_warmup(self) -> list[nn.Module]:
        shallow = [each for each in self.modules() if isinstance(each, Aggregation)]
        del shallow[_SHALLOW_BLOCKS if self._freeze != "nothing" else 0 :]
        if self._freeze == "blocks":
            return [*shallow]
        return [path for block in shallow for path in (block.convolution, block.skip)]
