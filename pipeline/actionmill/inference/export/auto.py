"""`auto` as an ONNX graph: the views of `models/encoders/views.py`, the encoders and the heads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from actionmill.config.settings import FrameSettings
from actionmill.inference.auto_model import as_in_training
from actionmill.inference.export import images
from actionmill.inference.export.graph import FLOAT, INT64, Graph, Value
from actionmill.inference.export.int8 import use_int8
from actionmill.models.auto import LinearHeads
from actionmill.models.card import ModelCard
from actionmill.models.encoders import views
from actionmill.models.encoders.network import NetworkEncoder
from actionmill.models.encoders.registry import create_encoder
from actionmill.models.model_settings import Model
from actionmill.storage.paths import RunFolder
from actionmill.video import sampling

_WIDEST_ASPECT, _ASPECTS = 8, 4097


class Poolings(nn.Module):
    def __init__(self, encoder: NetworkEncoder, names: list[str]) -> None:
        super().__init__()
        self.network, self._forward, self._names = encoder.network, encoder.forward, names

    def forward(self, pixels: Tensor) -> list[Tensor]:
        pooled = self._forward(pixels)
        return [pooled[name] for name in self._names]


def build(graph: Graph, run: RunFolder, *, int8: bool, with_flow: bool) -> dict[str, Any]:
    """Returns what the file's metadata must say about its inputs."""
    card, heads = ModelCard.read(run), LinearHeads.read(run)
    encoders = {
        name: create_encoder(as_in_training(each, run).model_copy(update={"precision": "fp32"}))
        for name, each in Model.model_validate(card.settings).inputs.encoders().items()
    }
    counts = sorted({e.frames for e in encoders.values() if isinstance(e, NetworkEncoder)}) or [1]
    frames = images.frames_as_cached(graph, sum(counts), FrameSettings(**card.frames))
    features: dict[tuple[str, str], Value] = {}
    about: dict[str, Any] = {"flow_statistics": {}, "multi_label": heads.is_multi_label}
    for name, encoder in encoders.items():
        poolings = [pooling for of, pooling in heads.heads if of == name]
        if isinstance(encoder, NetworkEncoder):
            first = sum(counts[: counts.index(encoder.frames)])
            own = graph.Cast(graph.Slice(frames, [first], [first + encoder.frames]), to=FLOAT)
            vectors = _encode(own, encoder, poolings, int8)
        else:
            # Flow cannot be computed in the graph. Without it, its heads add nothing.
            means = [heads.heads[name, pooling].mean for pooling in poolings]
            given = graph.constant(np.concatenate(means))
            if with_flow:
                key = "flow" if not about["flow_statistics"] else f"flow of {name}"
                given, graph.weights[key] = (
                    graph.input(key, FLOAT, [sum(map(len, means))]),
                    graph.weights.pop(given.name),
                )
                about["flow_statistics"][key] = [encoder.settings.model_dump(), poolings]
            vectors = graph.nodes("Split", len(means), given, list(map(len, means)))
        features |= {(name, pooling): each for pooling, each in zip(poolings, vectors, strict=True)}
    _add_heads(graph, heads, [features[key] for key in heads.heads])
    return about | {"sampling": np.concatenate([sampling.spread_plan(n) for n in counts]).tolist()}


def _encode(frames: Value, encoder: NetworkEncoder, poolings: list[str], int8: bool) -> list[Value]:
    g, frames = frames.graph, brighten(frames)
    box = box_of_motion(frames) if encoder.settings.view == "motion" else images.whole(frames)
    aspects = np.geomspace(1 / _WIDEST_ASPECT, _WIDEST_ASPECT, _ASPECTS)
    sizes = np.array([encoder.frame_size(round(1e6 * each), 10**6) for each in aspects])
    aspect = g.Log(g.Gather(box.size, 0) / g.Gather(box.size, 1)) / np.log(_WIDEST_ASPECT)
    row = g.Cast(g.Round((g.Clip(aspect, -1.0, 1.0) + 1) * (_ASPECTS // 2)), to=INT64)
    resized = images.resize(frames, box, g.Gather(sizes.astype(float), row), averaging=True)
    pixels = images.normalise(g.Round(resized), encoder.mean, encoder.std)
    cell, dynamic = int(np.gcd.reduce(sizes, axis=None)), None
    if len(np.unique(sizes, axis=0)) > 1:
        rows, columns = (torch.export.Dim(name, min=2, max=256) for name in ("rows", "columns"))
        dynamic = ({2: cell * rows, 3: cell * columns},)
    if int8:
        use_int8(encoder.network)
    example = torch.zeros(encoder.frames, 3, *encoder.frame_size(240, 320))
    return g.call(Poolings(encoder, poolings), [pixels], [example], dynamic)


def _quantile(values: Value, share: float) -> Value:
    g = values.graph
    rank = g.Ceil(g.Cast(g.Size(values), to=FLOAT) * (1 - share))
    highest, _ = g.nodes("TopK", 2, g.Reshape(values, [-1]), g.Reshape(g.Cast(rank, to=INT64), [1]))
    return g.Gather(highest, -1)


def brighten(frames: Value) -> Value:
    g = frames.graph
    sampled = g.Slice(frames, [0, 0], [2**31, 2**31], [2, 3], [8, 8])
    gain = g.Div(float(views.BRIGHT_ENOUGH), _quantile(sampled, views.BRIGHTEST) + 1e-6)
    return g.Floor(g.Min(frames * g.Clip(gain, 1.0, float(views.MOST_GAIN)), 255.0))


def box_of_motion(frames: Value) -> images.Box:
    g, everything = frames.graph, images.whole(frames)
    side = g.constant([float(views.MAP_SIDE)] * 2)
    small = g.ReduceMean(
        g.Round(images.resize(frames, everything, side, averaging=True)), [1], keepdims=0
    )
    steps = g.Abs(g.Slice(small, [1], [2**31]) - g.Slice(small, [0], [-1]))
    change = g.ReduceMean(steps, [0], keepdims=0)
    change = g.Pow(g.Relu(change - _quantile(change, 0.5)), 2.0)
    total = g.ReduceSum(change, keepdims=0)
    sums = g.Concat(g.Transpose(g.ReduceSum(change, [1])), g.ReduceSum(change, [0]), axis=0)

    def place_of(share: float) -> Value:
        is_before = g.Less(g.CumSum(sums, 1), total * share)
        return g.ReduceSum(g.Cast(is_before, to=FLOAT), [1], keepdims=0)

    first = place_of(views.MOTION_LEFT_OUT) * everything.size / side
    last = (place_of(1 - views.MOTION_LEFT_OUT) + 1) * everything.size / side
    smallest = g.ReduceMin(everything.size) * views.SMALLEST_CROP
    size = g.Floor(
        g.Min(g.Max(g.ReduceMax(last - first) * views.MARGIN, smallest), everything.size)
    )
    corner = g.Floor(g.Min(g.Relu((first + last - size) / 2), everything.size - size))
    is_still = g.Less(total, 1.0)
    return images.Box(
        *(g.Where(is_still, *pair) for pair in zip(everything, (corner, size), strict=True))
    )


def _add_heads(g: Graph, heads: LinearHeads, vectors: list[Value]) -> None:
    def joined(part: str, axis: int = 0) -> Any:
        return np.concatenate([getattr(head, part) for head in heads.heads.values()], axis)

    embedding = (g.Concat(*vectors, axis=0) - joined("mean")) / joined("scale")
    logits = embedding @ joined("weight") + heads.bias
    g.output(
        "probabilities",
        g.Sigmoid(logits) if heads.is_multi_label else g.Softmax(logits),
        heads.bias.shape,
    )
    g.output("embedding", embedding, joined("mean").shape)
    squares = g.ReduceMean(g.Pow(embedding - joined("exemplars", 1), 2.0), [1], keepdims=0)
    g.output("novelty", g.Sqrt(g.ReduceMin(squares, keepdims=0)) / heads.unknown_distance, [])
