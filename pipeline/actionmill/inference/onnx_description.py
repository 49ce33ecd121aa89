"""How to feed an exported model and read its outputs, for a program without actionmill."""

from collections.abc import Mapping, Sequence
from typing import Any

from actionmill.config.settings import ClipInput, FlowInput, Input, SuperImageInput
from actionmill.inference.model import TrainedModel
from actionmill.inputs.pixels import FLOW_UNIT, MEAN, STD
from actionmill.video.convert import even
from actionmill.video.flow.flow_cache import BOUND

FORMAT = 1

_FUSIONS = {
    "average": "the mean of the pathways' probabilities",
    "max": "each class's largest probability among the pathways",
    "weighted": "the sum of the pathways' probabilities, each times its weight",
    **dict.fromkeys(
        ["fitted", "cross-validated"],
        "the product of the pathways' probabilities, each raised to its weight",
    ),
}


def describe(
    model: TrainedModel, shapes: Mapping[str, Sequence[object]], outputs: Sequence[str]
) -> dict[str, Any]:
    settings, test = model.settings, model.settings.test
    return {
        "format": FORMAT,
        "dataset": model.card.dataset,
        "split": model.split,
        "classes": model.classes,
        "frames": {
            "steps": "Decode upright, with square pixels and in SDR. Scale down, and drop frames, "
            "to these caps.",
            **model.caps.model_dump(),
        },
        "inputs": {
            name: {
                "type": "float32",
                "shape": shapes[name],
                "steps": _steps(each, even(each.size * test.enlarge), test.clips, test.crops),
                **({} if isinstance(each, FlowInput) else {"mean": MEAN, "std": STD}),
                "settings": each.model_dump(mode="json"),
            }
            for name, each in settings.inputs.declared().items()
        },
        "pathways": {name: {"reads": each.reads} for name, each in model.network.pathways.items()},
        "outputs": outputs,
        "fusion": {
            "kind": settings.fusion,
            "steps": [
                "A pathway's inputs need the same number of views: repeat those that have fewer.",
                "Take the softmax of each pathway's logits, and its mean over the views.",
                f"Take {_FUSIONS.get(settings.fusion, 'a classifier that is not exported')}.",
                "Raise to the power 1 / temperature, and divide by the sum.",
            ],
            "weights": model.fusion.stream_weights,
            "temperature": model.fusion.temperature,
        },
    }


def _steps(settings: Input, side: int, clips: int, crops: int) -> list[str]:
    count = settings.frames
    crop = (
        f"Squeeze to {side}×{side}."
        if settings.sees_whole_frame
        else f"Scale the short side to {side}, and take {crops} square crop(s), spread evenly "
        "along the long side; one alone is centred."
    )
    if isinstance(settings, FlowInput):
        pairs = (
            f"between frames {settings.step} s apart, at a short side of {settings.cache.side}; "
            f"take {clips} stack(s) of {count} neighbouring fields, spread over the video"
            if settings.step
            else f"between the middle frames of {count + 1} equal parts of the video"
        )
        return [
            f"Compute {settings.method} flow on grey frames, {pairs}.",
            f"Clip it to ±{BOUND} pixels.",
            f"{crop} Scale the vectors alike.",
            f"Divide by {FLOW_UNIT:g}." + " Take off each plane's mean." * settings.remove_mean,
            "Order the axes as view, channel (x1, y1, x2, y2, ...), stack, height, width.",
        ]
    colours = "Take RGB from 0 to 1, less `mean`, over `std`."
    axes = "Order the axes as view, colour, time, height, width."
    if isinstance(settings, ClipInput):
        differences = (
            "Replace each frame by its change to the next, the last by zero, and divide by 0.02 "
            "plus the standard deviation of all those changes."
        )
        return [
            f"Take {clips} clip(s) of {settings.seconds} s, spread evenly from start to end, "
            f"each of {count} frames at equal steps. Past the end, repeat the last frame.",
            crop,
            colours,
            *[differences] * settings.differences,
            axes,
        ]
    grid = "Lay the frames out row by row in a square grid, and fill the rest with zeros."
    return [
        f"Take the middle frame of each of {count} equal parts of the video.",
        crop,
        colours,
        grid if isinstance(settings, SuperImageInput) else axes,
    ]
