"""DualStreamHybrid: a ViT on one frame and a MobileNetV2 on a stack of flow, fused as features."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

if TYPE_CHECKING:
    from actionmill.models.network import Network


class Options(NetworkOptions):
    fusion: Literal["late", "concat", "attention", "attention-map", "weighted", "gated"]
    rgb: BackboneOptions
    flow: BackboneOptions
    tune_rgb: bool = True
    rgb_dropout: float = Field(default=0, ge=0, lt=1)  # the share of clips that train without RGB
    label_smoothing: float = Field(default=0, ge=0, lt=1)


def build(options: Options, inputs: Inputs, classes: int) -> "Network":
    """With one of the two inputs left out, it is the paper's baseline on the other."""
    from actionmill.models.backbone import stream
    from actionmill.models.dualstream.network import DualStream, Fused

    if inputs.stills and inputs.flow:
        network = DualStream(fused=Fused(options, inputs.stills, inputs.flow, classes))
    elif inputs.flow:
        network = DualStream(flow=stream(options.flow, inputs, "flow", classes=classes))
    else:
        frozen = not options.tune_rgb
        network = DualStream(
            rgb=stream(options.rgb, inputs, "stills", classes=classes, frozen=frozen)
        )
    network.label_smoothing = options.label_smoothing
    return network
