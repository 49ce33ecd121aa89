"""HDCA's options. Their defaults are the paper's network."""

from pydantic import Field, PositiveInt

from actionmill.models.options import BackboneOptions, NetworkOptions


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
