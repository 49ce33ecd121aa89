"""HDCA: a 2D ResNet on a super image and a slim 3D ResNet on a clip, tied by contrastive losses."""

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

if TYPE_CHECKING:
    from actionmill.models.network import Network


class Options(NetworkOptions):
    spatial_width: int = Field(default=64, ge=2, le=256)
    temporal_width: int = Field(default=16, ge=1, le=256)
    blocks: tuple[PositiveInt, ...] = Field(default=(3, 4, 6, 3), min_length=1, max_length=4)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    alpha: float = Field(default=0.4, ge=0)
    beta: float = Field(default=0.6, ge=0)
    temperature: float = Field(default=0.5, gt=0)
    projection: PositiveInt | None = None
    spatial: BackboneOptions | None = None  # a timm ResNet that the pathway starts from
    temporal: BackboneOptions | None = None  # the same, inflated in time


def build(options: Options, inputs: Inputs, classes: int) -> "Network":
    from actionmill.models.hdca.network import HDCA

    if not options.backbones():
        return HDCA(options, classes)
    from actionmill.models.hdca import pretrained  # timm is slow to import

    spatial, temporal = options.spatial, options.temporal
    return HDCA(
        options,
        classes,
        pretrained.PretrainedSpatial(spatial, options, classes) if spatial else None,
        pretrained.PretrainedTemporal(temporal, options, classes) if temporal else None,
    )
