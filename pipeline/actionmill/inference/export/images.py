"""Resizing and cropping in an ONNX graph. Images are (..., H, W); they and all sizes are floats."""

from typing import NamedTuple

import numpy as np

from actionmill.config.settings import FrameSettings
from actionmill.inference.export.graph import FLOAT, UINT8, Graph, Value
from actionmill.video.convert import MAX_ASPECT


class Box(NamedTuple):
    """Each is a pair: down, then across."""

    corner: Value
    size: Value


def size_of(images: Value) -> Value:
    return images.graph.Cast(images.graph.Shape(images, start=-2), to=FLOAT)


def whole(images: Value) -> Box:
    return Box(images.graph.constant([0.0, 0.0]), size_of(images))


def even(lengths: Value) -> Value:
    return lengths.graph.Max(lengths.graph.Round(lengths / 2), 1.0) * 2


def resize(images: Value, box: Box, size: Value, *, averaging: bool) -> Value:
    """The box at another size: bilinear or, with `averaging`, by area where it shrinks.

    It is two matrix products, because ONNX's own Resize has neither areas nor a computed crop.
    """
    g = images.graph

    def weights(axis: int) -> Value:
        start, length, wanted, present = (
            g.Gather(each, axis) for each in (*box, size, size_of(images))
        )
        step = length / wanted
        centres = g.Unsqueeze((g.Range(0.0, wanted, 1.0) + 0.5) * step + start, [1])
        reach = g.Max(step, 1.0) / 2 if averaging else 0.5
        low, high = g.Max(centres - reach, start), g.Min(centres + reach, start + length)
        pixels = g.Range(0.0, present, 1.0)
        overlap = g.Relu(g.Min(high, pixels + 1) - g.Max(low, pixels))
        return overlap / g.ReduceSum(overlap, [1])

    return weights(0) @ images @ g.Transpose(weights(1))


def frames_as_cached(graph: Graph, count: int, caps: FrameSettings) -> Value:
    """Declares the input `frames`, and returns them within the caps as uint8 (T, 3, H, W)."""

    def scaled(frame: Value) -> list[Value]:
        image = graph.Cast(graph.Transpose(frame, perm=[2, 0, 1]), to=FLOAT)
        size = size_of(image)
        longest = graph.ReduceMax(size) / MAX_ASPECT
        shrink = graph.Max(graph.Max(graph.ReduceMin(size), longest) / caps.short_side, 1.0)
        small = resize(image, whole(image), even(size / shrink), averaging=True)
        return [graph.Cast(graph.Round(small), to=UINT8)]

    frames = graph.input("frames", UINT8, [count, "height", "width", 3])
    return graph.for_each(frames, UINT8, scaled, UINT8)[0]


def normalise(rgb: Value, mean: object, std: object) -> Value:
    """From 0 to 255, with the colours on the third axis from the end."""
    return (rgb - 255 * np.reshape(mean, (3, 1, 1))) / (255 * np.reshape(std, (3, 1, 1)))  # type: ignore[call-overload]
