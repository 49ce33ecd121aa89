"""The model for one's own videos: pretrained backbones on still frames and on dense flow."""

from pydantic import Field

from actionmill.config.settings import BackboneOptions, Inputs, NetworkOptions
from actionmill.models.backbone import stream
from actionmill.models.network import Network


class Options(NetworkOptions):
    rgb: BackboneOptions
    flow: BackboneOptions
    tune_rgb: bool = False  # with few sources, a tuned RGB stream learns their backgrounds
    dropout: float = Field(default=0.3, ge=0, lt=1)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)

    def gmacs(self, inputs: Inputs) -> float:
        # As if the backbones were ResNet-18 for flow and X-CLIP for colour.
        flow, stills = inputs.flow, inputs.stills if self.tune_rgb else None
        return (0.6 * flow.segments * (flow.size / 112) ** 2 if flow else 0) + (
            4.5 * stills.frames * (stills.size / 224) ** 2 if stills else 0
        )


def build(options: Options, inputs: Inputs, classes: int) -> Network:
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
