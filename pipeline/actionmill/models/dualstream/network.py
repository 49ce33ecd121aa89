"""DualStreamHybrid: a ViT on one frame and a MobileNetV2 on a stack of flow, fused as features."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from actionmill.config.settings import (
    BackboneOptions,
    FlowInput,
    Inputs,
    NetworkOptions,
    StillsInput,
)
from actionmill.models.backbone import Backbone, stream
from actionmill.models.dualstream import fusions
from actionmill.models.network import Network, Pathway

_FLOW_MAP_STRIDE = 32


class Options(NetworkOptions):
    fusion: Literal["late", "concat", "attention", "attention-map", "weighted", "gated"]
    rgb: BackboneOptions
    flow: BackboneOptions

    def gmacs(self, inputs: Inputs) -> float:
        costs = [(1.25, inputs.stills), (0.36, inputs.flow)]
        return sum(cost * (each.size / 224) ** 2 for cost, each in costs if each)


class Fused(Pathway):
    def __init__(
        self, options: Options, stills: StillsInput, flow: FlowInput, classes: int
    ) -> None:
        on_map = options.fusion == "attention-map"
        rgb = Backbone(options.rgb, stills)
        motion = Backbone(options.flow, flow, pooled=not on_map)
        width = rgb.width
        super().__init__(
            reads=("stills", "flow"), body=nn.Sequential(rgb, motion), width=width, classes=classes
        )
        self._on_map = on_map
        self.projection = nn.Sequential(nn.Linear(motion.width, width), nn.ReLU(), nn.Dropout(0.1))
        cells = math.ceil(flow.size / _FLOW_MAP_STRIDE) ** 2
        makers: dict[str, Callable[[], nn.Module]] = {
            "late": fusions.SideBySide,
            "concat": lambda: fusions.Concatenation(width),
            "attention": lambda: fusions.CrossAttention(width, cells=1),
            "attention-map": lambda: fusions.CrossAttention(width, cells),
            "weighted": fusions.Weighted,
            "gated": lambda: fusions.Gated(width),
        }
        self.fusion = makers[options.fusion]()
        self.flow_classifier = nn.Linear(width, classes) if options.fusion == "late" else None

    def features(self, *inputs: Tensor) -> Tensor:
        rgb, motion = (encode(x) for encode, x in zip(self.body, inputs, strict=True))
        if self._on_map:  # the same cell of several segments
            motion = motion.unflatten(2, (inputs[1].shape[2], -1)).mean(2)
        else:
            motion = motion.mean(2, keepdim=True)
        return self.fusion(rgb.mean(2), self.projection(motion.transpose(1, 2)))

    def classify(self, features: Tensor) -> Tensor:
        if self.flow_classifier is None:
            return super().classify(features)
        rgb, motion = features.chunk(2, dim=1)
        logits = torch.stack([self.classifier(rgb), self.flow_classifier(motion)])
        return logits.float().log_softmax(-1).logsumexp(0) - math.log(2)


class DualStream(Network):
    is_static = True

    def stream_weights(self) -> dict[str, float]:
        weighted = [module for module in self.modules() if isinstance(module, fusions.Weighted)]
        if not weighted:
            return {}
        return dict(zip(("rgb", "flow"), weighted[0].logits.softmax(0).tolist(), strict=True))


def build(options: Options, inputs: Inputs, classes: int) -> Network:
    """With one of the two inputs left out, it is the paper's baseline on the other."""
    if inputs.stills and inputs.flow:
        return DualStream(fused=Fused(options, inputs.stills, inputs.flow, classes))
    if inputs.flow:
        return DualStream(flow=stream(options.flow, inputs, "flow", classes=classes))
    return DualStream(rgb=stream(options.rgb, inputs, "stills", classes=classes))
