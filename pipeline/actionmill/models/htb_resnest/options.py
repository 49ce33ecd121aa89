"""HTB-ResNeSt's options. Their defaults are the paper's network."""

from typing import Literal

from pydantic import Field, PositiveInt

from actionmill.models.options import BackboneOptions, NetworkOptions


class Options(NetworkOptions):
    width: int = Field(default=64, ge=4, le=256, multiple_of=4)
    blocks: tuple[PositiveInt, ...] = Field(default=(3, 2), min_length=1, max_length=2)
    hidden: PositiveInt = 384
    temporal_kernel: Literal[1, 3, 5, 7] = 3
    spatial_kernel: Literal[3, 5, 7] = 3
    factorised: bool = True
    histogram: bool = True
    split_attention: bool = True
    dropout: float = Field(default=0.5, ge=0, lt=1)
    channel_drop: float = Field(default=0.3, ge=0, lt=1)
    freeze: Literal["nothing", "convolutions", "blocks"] = "convolutions"
    backbone: BackboneOptions | None = None  # a timm ResNeSt, which sets the widths and depths
