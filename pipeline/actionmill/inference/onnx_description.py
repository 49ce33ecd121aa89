"""How to feed an exported model and read its outputs, for a program without actionmill."""

from collections.abc import Mapping, Sequence
from typing import Any

from actionmill.inference.network_model import NetworkModel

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
    model: NetworkModel, shapes: Mapping[str, Sequence[object]], outputs: Sequence[str]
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
                **each.describe(test),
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
