"""HTB-ResNeSt: four blocks that end in a histogram transformer, then split-attention blocks."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveInt

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

if TYPE_CHECKING:
    from actionmill.models.network import Network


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


def build(options: Options, inputs: Inputs, classes: int) -> "Network":
    from actionmill.models.htb_resnest.network import HTBResNeSt, trunk_from_scratch

    if not options.backbone:
        return HTBResNeSt(trunk_from_scratch(options, classes), options)
    from actionmill.models.htb_resnest.pretrained import PretrainedTrunk  # timm is slow to import

    return HTBResNeSt(PretrainedTrunk(options.backbone, options, classes), options)
