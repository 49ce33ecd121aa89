"""Copies an image network's weights into a video network with the same layers."""

from collections.abc import Iterable

import torch
from torch import nn

from actionmill.errors import InputError
from actionmill.models.backbone import pretrained_model
from actionmill.models.options import BackboneOptions

_WITH_WEIGHTS = nn.Conv2d | nn.Conv3d | nn.BatchNorm2d | nn.BatchNorm3d


@torch.no_grad()
def load_inflated(layers: Iterable[nn.Module], backbone: BackboneOptions) -> None:
    """Fills the convolutions and batch norms among `layers` from the backbone's, in order.

    A 2D kernel becomes the middle frame of a 3D one, so each frame first gives the 2D features.
    """
    if not backbone.pretrained:
        return
    ours, theirs = (
        [layer.state_dict() for layer in each if isinstance(layer, _WITH_WEIGHTS)]
        for each in (layers, pretrained_model(backbone).modules())
    )
    if list(map(_shapes_in_space, ours)) != list(map(_shapes_in_space, theirs)):
        raise InputError(
            f"params.yaml: the layers of {backbone.name} do not fit this network. Name a backbone "
            "of the same family as the built-in recipe's."
        )
    for targets, sources in zip(ours, theirs, strict=True):
        for target, source in zip(targets.values(), sources.values(), strict=True):
            if target.dim() > source.dim():
                target = target.zero_()[:, :, target.shape[2] // 2]
            target.copy_(source)


def _shapes_in_space(weights: dict[str, torch.Tensor]) -> list[torch.Size]:
    return [(each[:, :, 0] if each.dim() == 5 else each).shape for each in weights.values()]


def blocks_per_stage(resnet: nn.Module, name: str) -> tuple[int, ...]:
    """Of res2 to res5, in a timm model of the ResNet family."""
    stages = [each for key, each in resnet.named_children() if key.startswith("layer")]
    if len(stages) != 4:
        raise InputError(
            f"params.yaml: {name} has no stages like a ResNet's. Name a backbone of the same "
            "family as the built-in recipe's."
        )
    return tuple(len(list(stage.children())) for stage in stages)
