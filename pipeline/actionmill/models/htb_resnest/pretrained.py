"""HTB-ResNeSt as it starts from a ResNeSt that was trained on images.

The ResNeSt's stem and first three stages are the convolutions of the four aggregation blocks, and
its last stage gives the split-attention blocks. All that it lacks starts as the identity.
"""

from dataclasses import dataclass

from torch import nn

from actionmill.models.backbone import untrained_model
from actionmill.models.htb_resnest.factorised import Conv, Kernels, with_norm
from actionmill.models.htb_resnest.network import EXPANSION, Aggregation, Residual, Trunk
from actionmill.models.htb_resnest.options import Options
from actionmill.models.inflation import blocks_per_stage, load_inflated
from actionmill.models.network import Pretrained
from actionmill.models.options import BackboneOptions

_WIDTH, _CARDINALITY = 64, 1  # ResNeSt's


class TemporalConv(Conv):
    """Mixes each channel over time, and starts as the identity."""

    def __init__(self, channels: int, frames: int) -> None:
        super().__init__(channels, channels, (frames, 1, 1), groups=channels)
        nn.init.dirac_(self.weight, groups=channels)


@dataclass(frozen=True)
class InflatedKernels(Kernels):
    """Nothing stands between the spatial and the temporal half, so they act as one 3D kernel."""

    def dense(self, channels_in: int, channels: int, groups: int = 1) -> list[nn.Module]:
        in_space, norm = with_norm(Conv(channels_in, channels, (1, 3, 3), groups))
        return [in_space, TemporalConv(channels, self.temporal), norm, nn.ReLU(inplace=True)]


class PretrainedTrunk(Trunk, Pretrained):
    def __init__(self, backbone: BackboneOptions, options: Options, classes: int) -> None:
        self._backbone = backbone
        counts = blocks_per_stage(untrained_model(backbone), backbone.name)
        kernels = InflatedKernels(options.temporal_kernel, options.spatial_kernel, factorised=True)
        body, channels = nn.Sequential(Aggregation(_stem(kernels), 3, _WIDTH, 0, options)), _WIDTH
        for stage, count in enumerate(counts):
            width, blocks = _WIDTH << stage, nn.Sequential()
            for number in range(count):
                channels_in = EXPANSION * width if number else channels
                strides = bool(stage and not number)
                blocks.append(Residual(channels_in, width, strides, options, kernels, _CARDINALITY))
            if stage == len(counts) - 1:
                body.extend(blocks)
            else:
                # Time shrinks first, which halves the stage's work.
                pools = [nn.MaxPool3d((2, 1, 1), ceil_mode=True)]
                pools += [] if stage else [nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))]
                convolution = nn.Sequential(*pools, *blocks)
                body.append(
                    Aggregation(convolution, channels, EXPANSION * width, stage + 1, options)
                )
            channels = EXPANSION * width
        super().__init__(body, channels, options, classes)
        for block in body[: len(counts)]:
            nn.init.zeros_(block.get_parameter("skip.1.weight"))
            for half in block.get_submodule("transformer").children():
                nn.init.zeros_(half.get_parameter("projection.weight"))

    def load_pretrained(self) -> None:
        parts = (each.convolution if isinstance(each, Aggregation) else each for each in self.body)
        layers = (layer for part in parts for layer in part.modules())
        load_inflated((each for each in layers if type(each) is not TemporalConv), self._backbone)


def _stem(kernels: Kernels) -> nn.Sequential:
    half = _WIDTH // 2
    return nn.Sequential(
        nn.Conv3d(3, half, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False),
        nn.BatchNorm3d(half),
        nn.ReLU(inplace=True),
        *kernels.dense(half, half),
        *kernels.dense(half, _WIDTH),
    )
