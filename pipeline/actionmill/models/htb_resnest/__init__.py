"""HTB-ResNeSt: four blocks that end in a histogram transformer, then split-attention blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actionmill.inputs.kinds import Inputs
    from actionmill.models.htb_resnest.options import Options
    from actionmill.models.network import Network


def __getattr__(name: str) -> type[Options]:
    """Imports `Options` on first use, so that the doctor can build the network without pydantic."""
    if name != "Options":
        raise AttributeError(name)
    from actionmill.models.htb_resnest.options import Options

    return Options


def build(options: Options, inputs: Inputs, classes: int) -> Network:
    from actionmill.models.htb_resnest.network import HTBResNeSt, trunk_from_scratch

    if not options.backbone:
        return HTBResNeSt(trunk_from_scratch(options, classes), options)
    from actionmill.models.htb_resnest.pretrained import PretrainedTrunk  # timm is slow to import

    return HTBResNeSt(PretrainedTrunk(options.backbone, options, classes), options)
