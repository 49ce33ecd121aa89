"""DualStreamHybrid's fused pathway."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from actionmill.inputs.flow import FlowInput
from actionmill.inputs.stills import StillsInput
from actionmill.models.backbone import Backbone
from actionmill.models.dualstream import Options, fusions
from actionmill.models.network import Network, Pathway

_FLOW_MAP_STRIDE = 32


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
        rgb.requires_grad_(options.tune_rgb)
        self.rgb_dropout = nn.Dropout1d(options.rgb_dropout)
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
        rgb = self.rgb_dropout(rgb.mean(2)[:, None])[:, 0]
        return self.fusion(rgb, self.projection(motion.transpose(1, 2)))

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
