"""HDCA's pathways as they start from a ResNet that was trained on images."""

from typing import Any

import torch
from torch import nn

from actionmill.models.backbone import pretrained_model, untrained_model
from actionmill.models.hdca.network import EXPANSION, spatial_stem, temporal_body
from actionmill.models.hdca.options import Options
from actionmill.models.inflation import blocks_per_stage, load_inflated
from actionmill.models.network import Pathway, Pretrained
from actionmill.models.options import BackboneOptions

_RESNET_WIDTH = 64
_SIGNED_COLOURS = 6  # each colour and its negative, so that ReLU loses nothing


class PretrainedSpatial(Pathway, Pretrained):
    """The paper's stem, widened to fit, before the stages of a timm ResNet."""

    def __init__(self, backbone: BackboneOptions, options: Options, classes: int) -> None:
        self._backbone, resnet = backbone, untrained_model(backbone)
        blocks_per_stage(resnet, backbone.name)  # which checks that it is a ResNet
        stem = spatial_stem(options.spatial_width // 2, resnet.bn1.num_features)
        super().__init__(
            reads="super_image",
            body=nn.Sequential(stem, *_blocks_of(resnet)),
            width=resnet.num_features,
            classes=classes,
            dropout=options.dropout,
        )

    def load_pretrained(self) -> None:
        if not self._backbone.pretrained:
            return
        resnet, (stem, *blocks) = pretrained_model(self._backbone), self.blocks()
        for ours, trained in zip(blocks, _blocks_of(resnet), strict=True):
            ours.load_state_dict(trained.state_dict())
        _start_as_resnet_stem(stem, resnet)


def _blocks_of(resnet: Any) -> list[nn.Module]:
    return [*resnet.layer1, *resnet.layer2, *resnet.layer3, *resnet.layer4]


@torch.no_grad()
def _start_as_resnet_stem(stem: Any, resnet: Any) -> None:
    """The first convolution only shrinks the image, and the second is the ResNet's own."""
    first, _, _, second, norm, *_ = stem
    if not isinstance(resnet.conv1, nn.Conv2d) or first.out_channels < _SIGNED_COLOURS:
        return  # a stem of several layers, or a very narrow one, has no counterpart
    taps = torch.tensor([0, 0, 1, 2, 1, 0, 0]) / 4
    shrinking = torch.eye(3)[..., None, None] * taps.outer(taps)
    first.weight[:_SIGNED_COLOURS] = torch.cat([shrinking, -shrinking])
    second.weight.zero_()
    second.weight[:, :_SIGNED_COLOURS] = torch.cat([resnet.conv1.weight, -resnet.conv1.weight], 1)
    norm.load_state_dict(resnet.bn1.state_dict())


class PretrainedTemporal(Pathway, Pretrained):
    """The paper's 3D ResNet, at the width and depth of a timm ResNet with bottlenecks."""

    def __init__(self, backbone: BackboneOptions, options: Options, classes: int) -> None:
        self._backbone = backbone
        blocks = blocks_per_stage(untrained_model(backbone), backbone.name)
        super().__init__(
            reads="clip",
            body=temporal_body(_RESNET_WIDTH, blocks),
            width=EXPANSION * _RESNET_WIDTH << len(blocks) - 1,
            classes=classes,
            dropout=options.dropout,
        )

    def load_pretrained(self) -> None:
        load_inflated(self.body.modules(), self._backbone)
