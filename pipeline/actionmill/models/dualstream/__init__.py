"""DualStreamHybrid: a ViT on one frame and a MobileNetV2 on a stack of flow, fused as features."""

from typing import TYPE_CHECKING, Literal

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

if TYPE_CHECKING:
    from actionmill.models.network import Network


class Options(NetworkOptions):
    fusion: Literal["late", "concat", "attention", "attention-map", "weighted", "gated"]
    rgb: BackboneOptions
    flow: BackboneOptions


def build(options: Options, inputs: Inputs, classes: int) -> "Network":
    """With one of the two inputs left out, it is the paper's baseline on the other."""
    from actionmill.models.backbone import stream
    from actionmill.models.dualstream.network import DualStream, Fused

    if inputs.stills and inputs.flow:
        return DualStream(fused=Fused(options, inputs.stills, inputs.flow, classes))
    if inputs.flow:
        return DualStream(flow=stream(options.flow, inputs, "flow", classes=classes))
    return DualStream(rgb=stream(options.rgb, inputs, "stills", classes=classes))
