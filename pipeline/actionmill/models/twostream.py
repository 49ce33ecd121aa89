"""A two-stream model: pretrained backbones on still frames and on dense flow."""

from typing import TYPE_CHECKING

from pydantic import Field

from actionmill.inputs.kinds import Inputs
from actionmill.models.options import BackboneOptions, NetworkOptions

if TYPE_CHECKING:
    from actionmill.models.network import Network


class Options(NetworkOptions):
    rgb: BackboneOptions
    flow: BackboneOptions
    tune_rgb: bool = False  # with few sources, a tuned RGB stream learns their backgrounds
    dropout: float = Field(default=0.3, ge=0, lt=1)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)


def build(options: Options, inputs: Inputs, classes: int) -> "Network":
    from actionmill.models.backbone import stream
    from actionmill.models.network import Network

    head = {"classes": classes, "dropout": options.dropout}
    pathways = {}
    if inputs.stills:
        pathways["rgb"] = stream(options.rgb, inputs, "stills", frozen=not options.tune_rgb, **head)
    if inputs.flow:
        pathways["flow"] = stream(options.flow, inputs, "flow", **head)
    network = Network(**pathways)
    network.label_smoothing = options.label_smoothing
    network.is_static = True
    return network
