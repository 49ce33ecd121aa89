"""A network as an ONNX graph: its test views, its pathways and their fusion."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actionmill.config.settings import Testing
from actionmill.evaluation.fusion import PRODUCTS, FittedFusion
from actionmill.evaluation.learned_fusion import shifted_means
from actionmill.evaluation.scores import Scores
from actionmill.inference.export import images
from actionmill.inference.export.graph import FLOAT, INT64, Graph, Value
from actionmill.inference.export.int8 import use_int8
from actionmill.inference.network_model import NetworkModel
from actionmill.inputs import pixels
from actionmill.inputs.base import Input
from actionmill.inputs.flow import FlowInput
from actionmill.models import tuning
from actionmill.models.network import Pathway
from actionmill.video import sampling
from actionmill.video.sizes import even

_LUMA = np.reshape([0.299, 0.587, 0.114], (3, 1, 1))  # BT.601

Source = tuple[Value, np.typing.NDArray[np.int64]]  # images, and their rows (clips, T) in each view


class OneView(nn.Module):
    """Normalised frames (T, channels, H, W) of each input, to features and probabilities."""

    def __init__(self, pathway: Pathway, kinds: list[Input]) -> None:
        super().__init__()
        self.pathway, self._kinds = pathway, kinds

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self._kinds, inputs, strict=True)
        features, logits = self.pathway(
            *(kind.assemble(each[None].clone()) for kind, each in pairs)
        )
        return features[0], logits[0].softmax(0)


def build(graph: Graph, model: NetworkModel, *, int8: bool) -> dict[str, Any]:
    """Returns what the file's metadata must say about its inputs."""
    kinds, test = model.settings.inputs.declared(), model.settings.test
    plans = {
        n: kind.test_plan(test.clips)
        for n, kind in kinds.items()
        if not isinstance(kind, FlowInput)
    }
    plan = np.concatenate(
        [each.reshape(-1, 3) for each in plans.values()] or [sampling.spread_plan(1)]
    )
    frames, first = images.frames_as_cached(graph, len(plan), model.caps), 0
    sources: dict[str, Source] = {}
    about: dict[str, Any] = {"sampling": plan.tolist()}
    for name, kind in kinds.items():
        if isinstance(kind, FlowInput):
            rows = np.arange(test.clips * kind.frames).reshape(test.clips, -1)
            sources[name] = (
                graph.input("flow", FLOAT, [rows.size, 2, "flow_height", "flow_width"]),
                rows,
            )
            about["flow"] = {"input": kind.model_dump(), "stacks": test.clips}
        else:
            rows = np.arange(plans[name][..., 0].size).reshape(-1, kind.frames)
            sources[name], first = (frames, first + rows), first + rows.size
    features, views = [], {}
    for name, pathway in model.network.pathways.items():
        module = OneView(tuning.for_inference(pathway), [kinds[each] for each in pathway.reads])
        if int8:
            use_int8(module)
        clips = max(len(sources[each][1]) for each in pathway.reads)
        places = [(clip, at) for clip in range(clips) for at in sampling.evenly(1, test.crops)]
        body = partial(_run_view, module, [(kinds[n], sources[n]) for n in pathway.reads], test)
        vectors, views[name] = graph.for_each(graph.constant(places), FLOAT, body)
        features.append(graph.ReduceMean(vectors, [0], keepdims=0))
    graph.output("probabilities", fuse(graph, model.fusion, views, test), [len(model.classes)])
    width = sum(pathway.width for pathway in model.network.pathways.values())
    graph.output("embedding", graph.Concat(*features, axis=0), [width])
    return about


def _run_view(
    module: OneView, reads: list[tuple[Input, Source]], test: Testing, place: Value
) -> list[Value]:
    """`place` is the view's clip, and its crop's place along the long side, from 0 to 1."""
    g, inputs, examples = place.graph, [], []
    for kind, (stack, rows) in reads:
        clip = g.Min(g.Cast(g.Gather(place, 0), to=INT64), len(rows) - 1)
        own, side = (
            g.Cast(g.Gather(stack, g.Gather(rows, clip)), to=FLOAT),
            even(kind.size * test.enlarge),
        )
        box, size = images.whole(own), g.constant([float(side)] * 2)
        if not kind.sees_whole_frame:
            scaled = images.even(box.size * side / g.ReduceMin(box.size))
            corner = g.Round((scaled - side) * g.Gather(place, 1) / 2) * 2
            box = images.Box(corner * box.size / scaled, size * box.size / scaled)
        if isinstance(kind, FlowInput):
            stretch = g.Reshape(g.Gather(size / box.size, [1, 0]), [2, 1, 1]) / pixels.FLOW_UNIT
            inputs.append(images.resize(own, box, size, averaging=False) * stretch)
        else:
            inputs.append(images.normalise(_as_yuv420(own, box, size), pixels.MEAN, pixels.STD))
        examples.append(
            torch.zeros(kind.frames, 2 if isinstance(kind, FlowInput) else 3, side, side)
        )
    return g.call(module, inputs, examples)


def _as_yuv420(rgb: Value, box: images.Box, size: Value) -> Value:
    """Resized as in training, where colour has half the resolution of brightness."""
    g = rgb.graph
    luma = g.ReduceSum(rgb * _LUMA, [1])
    tint = images.resize(rgb - luma, images.whole(rgb), images.size_of(rgb) / 2, averaging=True)
    tint = images.resize(tint, images.Box(box.corner / 2, box.size / 2), size / 2, averaging=False)
    doubled = g.Resize(tint, np.zeros(0), [1.0, 1.0, 2.0, 2.0], mode="nearest")
    return g.Clip(images.resize(luma, box, size, averaging=False) + doubled, 0.0, 255.0)


def fuse(g: Graph, fusion: FittedFusion, views: Mapping[str, Value], test: Testing) -> Value:
    """As `FittedFusion.fuse`, from each pathway's probabilities (views, classes)."""
    each = g.Concat(*(g.ReduceMean(own, [0]) for own in views.values()), axis=0)
    weights = [float(fusion.stream_weights.get(name, 1)) for name in views]
    if fusion.kind in PRODUCTS:
        return g.Softmax(g.MatMul(weights, g.Log(g.Max(each, 1e-9))))
    if fusion.classifier:
        weight, bias = (np.array(fusion.classifier[part]) for part in ("weight", "bias"))
        fused = g.Softmax(_classifier_features(g, fusion, each, views, test) @ weight + bias)
    else:
        fused = (
            g.ReduceMax(each, [0], keepdims=0) if fusion.kind == "max" else g.MatMul(weights, each)
        )
    return g.Softmax(g.Log(g.Max(fused, 1e-9)) / fusion.temperature)


def _classifier_features(
    g: Graph, fusion: FittedFusion, each: Value, views: Mapping[str, Value], test: Testing
) -> Value:
    if fusion.kind == "bilinear":
        products = g.MatMul(fusion.classifier["roots"], g.Unsqueeze(g.Sqrt(each), [2]))
        return g.ReduceProd(products, [0, 2], keepdims=0)
    if fusion.kind == "conv3d":
        count = test.clips * test.crops
        one_each = np.eye(count, dtype=np.float32).reshape(1, test.clips, test.crops, count)
        taps = shifted_means(Scores([""], np.zeros(1, np.int64), {"": one_each})).reshape(-1, count)
        grids = (
            g.Reshape(own, [-1, test.crops, len(fusion.classifier["bias"])])
            for own in views.values()
        )
        grid = g.Concat(*(g.Expand(own, [test.clips, 1, 1]) for own in grids), axis=2)
        return g.Reshape(g.MatMul(taps, g.Reshape(grid, [count, -1])), [-1])
    joined = g.Reshape(each, [-1])
    return joined / g.ReduceL2(joined) if fusion.kind == "svm" else joined
