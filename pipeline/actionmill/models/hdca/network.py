"""HDCA's two pathways and its losses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from torch import Tensor, nn

from actionmill.models.hdca import contrastive
from actionmill.models.network import Network, Output, Pathway

if TYPE_CHECKING:
    from actionmill.models.hdca.options import Options

Shape = tuple[int, ...]
EXPANSION = 4


def conv_norm(
    channels_in: int, channels: int, kernel: Shape, stride: Shape | int = 1
) -> list[nn.Module]:
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if len(kernel) == 2 else (nn.Conv3d, nn.BatchNorm3d)
    padding = tuple(side // 2 for side in kernel)
    convolution = conv(channels_in, channels, kernel, stride, padding, bias=False)  # type: ignore[arg-type]
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return [convolution, norm(channels)]


def conv_norm_relu(
    channels_in: int, channels: int, kernel: Shape, stride: Shape | int = 1
) -> list[nn.Module]:
    return [*conv_norm(channels_in, channels, kernel, stride), nn.ReLU(inplace=True)]


class Bottleneck(nn.Module):
    """`narrow` leads to `width` channels, which a pointwise convolution expands."""

    def __init__(
        self, narrow: list[nn.Module], channels_in: int, width: int, stride: int, point: Shape
    ) -> None:
        super().__init__()
        channels = EXPANSION * width
        self.residual = nn.Sequential(*narrow, *conv_norm(width, channels, point))
        nn.init.zeros_(self.residual[-1].get_parameter("weight"))  # a block starts as its shortcut
        reshapes = stride > 1 or channels_in != channels
        self.shortcut = nn.Sequential(
            *(conv_norm(channels_in, channels, point, stride) if reshapes else [])
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x).add_(self.shortcut(x)).relu_()


def spatial_block(channels_in: int, width: int, stride: int) -> Bottleneck:
    narrow = conv_norm_relu(channels_in, width, (1, 1))
    narrow += conv_norm_relu(width, width, (3, 3), stride)
    return Bottleneck(narrow, channels_in, width, stride, (1, 1))


def temporal_block(channels_in: int, width: int, stride: int) -> Bottleneck:
    narrow = conv_norm_relu(channels_in, width, (3, 1, 1), (stride, 1, 1))
    narrow += conv_norm_relu(width, width, (1, 3, 3), (1, stride, stride))
    return Bottleneck(narrow, channels_in, width, stride, (1, 1, 1))


def stages(
    block: Callable[[int, int, int], Bottleneck], channels: int, width: int, counts: Shape
) -> list[Bottleneck]:
    """res2 to res5. Each after the first doubles the width and strides in its first block."""
    blocks = []
    for stage, count in enumerate(counts):
        for number in range(count):
            blocks.append(block(channels, width << stage, 2 if stage and not number else 1))
            channels = EXPANSION * width << stage
    return blocks


def spatial_stem(width: int, channels: int) -> nn.Sequential:
    return nn.Sequential(
        *conv_norm_relu(3, width, (7, 7), 2),
        *conv_norm_relu(width, channels, (7, 7), 3),
        nn.MaxPool2d(3, 2, 1),
    )


def spatial_body(width: int, blocks: Shape) -> nn.Sequential:
    stem = spatial_stem(width // 2, width // 2)
    return nn.Sequential(stem, *stages(spatial_block, width // 2, width, blocks))


def temporal_body(width: int, blocks: Shape) -> nn.Sequential:
    # Table 1 gives this convolution stride 3 beside an output that only stride 2 yields.
    stem = nn.Sequential(
        *conv_norm(3, width, (5, 7, 7), (1, 2, 2)),
        nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1)),
        nn.ReLU(),  # the same as before the pool, on a quarter of the values
    )
    return nn.Sequential(stem, *stages(temporal_block, width, width, blocks))


class HDCA(Network):
    is_static = True

    def __init__(
        self,
        options: Options,
        classes: int,
        spatial: Pathway | None = None,
        temporal: Pathway | None = None,
    ) -> None:
        def pathway(reads: str, body: Callable[[int, Shape], nn.Sequential], width: int) -> Pathway:
            return Pathway(
                reads=reads,
                body=body(width, options.blocks),
                width=EXPANSION * width << len(options.blocks) - 1,
                classes=classes,
                dropout=options.dropout,
            )

        super().__init__(
            spatial=spatial or pathway("super_image", spatial_body, options.spatial_width),
            temporal=temporal or pathway("clip", temporal_body, options.temporal_width),
        )
        self.options = options
        self.projections = nn.ModuleDict()
        if options.projection:
            for name, each in self.pathways.items():
                self.projections[name] = nn.Sequential(
                    nn.Linear(each.width, each.width),
                    nn.ReLU(),
                    nn.Linear(each.width, options.projection),
                )

    def losses(self, outputs: Mapping[str, Output], labels: Tensor) -> dict[str, Tensor]:
        # The pathways share no weights, so one sum gives each the gradient of equation 12 or 13.
        spatial, temporal = (self._contrasted(name, outputs[name]) for name in self.pathways)
        temperature = self.options.temperature
        return {
            **super().losses(outputs, labels),
            "cross_modality": self.options.alpha
            * contrastive.cross_modality(spatial, temporal, temperature),
            "intra_group": self.options.beta
            * contrastive.intra_group(spatial, temporal, labels, temperature),
        }

    def _contrasted(self, name: str, output: Output) -> Tensor:
        if self.projections:
            return self.projections[name](output.features.float())
        # The features differ in width, and equations 3 and 4 treat g and h as probabilities.
        return output.logits.float().softmax(1)
