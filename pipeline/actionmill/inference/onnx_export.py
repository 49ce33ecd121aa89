"""Writes a model as ONNX with a description of its preprocessing, and checks it against torch."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from actionmill.errors import InputError
from actionmill.inference.network_model import NetworkModel
from actionmill.inference.onnx_description import describe
from actionmill.models import tuning
from actionmill.models.network import Network
from actionmill.storage.files import replacing, write_json
from actionmill.video.packets import PackedVideo
from actionmill.video.timing import TimedFrame

TOLERANCE = 0.01  # in a probability: where values nearly tie, two runtimes may sort them apart


class Flat(nn.Module):
    """Takes the inputs in order, and gives each pathway's logits and features."""

    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.network, self._names = tuning.for_inference(network), names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs, outputs = dict(zip(self._names, tensors, strict=True)), []
        for pathway in self.network.pathways.values():
            features, logits = pathway(*(inputs[name] for name in pathway.reads))
            outputs += [logits, features]
        return tuple(outputs)


def export(model: NetworkModel, output: Path) -> float:
    """Gives the largest difference in a probability between ONNX Runtime and torch."""
    views = model.inputs_of_frames(PackedVideo.of(_moving_pattern()))
    flat = Flat(model.network, list(views)).eval()
    outputs = [
        f"{name}_{part}" for name in model.network.pathways for part in ("logits", "features")
    ]
    # Checked with another number of views than it is traced with, which shows that it is free.
    traced, checked = (
        {name: np.resize(each, (count, *each.shape[1:])) for name, each in views.items()}
        for count in (2, 3)
    )
    with replacing(output) as partial:
        _write(flat, traced, outputs, partial)
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        with torch.inference_mode():
            expected = flat(*map(torch.from_numpy, checked.values()))[::2]
        found = map(torch.from_numpy, session.run(outputs[::2], checked))
        error = max(
            float((ours.softmax(1) - theirs.softmax(1)).abs().max())
            for ours, theirs in zip(expected, found, strict=True)
        )
        if not error <= TOLERANCE:
            raise InputError(
                f"The ONNX form of {model.folder} is off by {error:.2g} in a probability, so it "
                "was not written. Upgrade torch, onnxscript and onnxruntime."
            )
        shapes = {name: ["views", *each.shape[1:]] for name, each in views.items()}
        write_json(output.with_suffix(".json"), describe(model, shapes, outputs))
    return error


def _write(flat: Flat, inputs: dict[str, NDArray[Any]], outputs: list[str], path: Path) -> None:
    for library in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # of the exporter's own internals
            torch.onnx.export(
                flat,
                tuple(map(torch.from_numpy, inputs.values())),
                path,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),),
                external_data=False,
                optimize=False,  # runtimes do that as they load it, in a fraction of the time
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:300]
        raise InputError(
            f"torch cannot write this network as ONNX: {cause} In a network of your own, take the "
            "batch size as x.shape[0] and not as len(x), and let no branch depend on values."
        ) from None


def _moving_pattern() -> Iterator[TimedFrame]:
    coarse = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
    scene = cv2.resize(coarse, (400, 240), interpolation=cv2.INTER_CUBIC)
    for number in range(25):
        rgb = np.array(scene[:, 2 * number : 2 * number + 320], np.uint8)
        yield TimedFrame(number / 25, av.VideoFrame.from_ndarray(rgb).reformat(format="yuv420p"))
