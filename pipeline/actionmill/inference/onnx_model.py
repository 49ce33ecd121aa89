"""Runs an exported model. It imports neither torch, Snakemake nor DVC."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from actionmill.errors import InputError, check_format, first_line
from actionmill.inference.model import TrainedModel
from actionmill.inference.sources import Source
from actionmill.inference.timeline import Verdict
from actionmill.inputs.features import FeaturesInput
from actionmill.inputs.flow import FlowInput
from actionmill.models.card import ModelCard
from actionmill.models.encoders.base import count_segments
from actionmill.models.encoders.flow_statistics import FlowStatisticsEncoder
from actionmill.models.model_settings import AUTO
from actionmill.runtime.threads import usable_cores
from actionmill.video import sampling
from actionmill.video.on_demand import prefetch
from actionmill.video.packets import Video, read_rgb

FORMAT = 2  # format 1 was the bare pathways, with a description beside them

_MOSTLY_WEIGHTS_BYTES = 2**30

Arrays = dict[str, NDArray[Any]]


class OnnxModel(TrainedModel):
    def __init__(self, path: Path, device: str = "cpu", *, save_memory: bool = False) -> None:
        self._session = _open_session(path, device, save_memory)
        stored = self._session.get_modelmeta().custom_metadata_map
        if "actionmill_format" not in stored:
            raise InputError(f"{path} is not a whole model. Write it with `actionmill export`.")
        self._about = about = {key: json.loads(text) for key, text in stored.items()}
        check_format(path, about["actionmill_format"], FORMAT)
        described = ("frames", "classes", "dataset", "protocol", "split", "clip_seconds")
        private = ("settings", "training", "stream_weights", "trained_on", "validated_on")
        card = ModelCard(**{key: about.get(key, {}) for key in (*described, *private)})
        super().__init__(path, card)
        self.calibrated, self.has_several_labels = (
            about["calibrated"],
            about.get("multi_label", False),
        )
        self.flow_encoders = {
            name: (FlowStatisticsEncoder(FeaturesInput(**settings), "cpu"), poolings)
            for name, (settings, poolings) in about.get("flow_statistics", {}).items()
        }
        if (self.flow_encoders or "flow" in about) and not (
            find_spec("cv2") and find_spec("numba")
        ):
            raise InputError(
                f"{path} reads optical flow. Run `pip install numba opencv-python-headless`"
                + ", or export the model with --no-flow." * bool(self.flow_encoders)
            )

    def inputs(self, video: Source, *, fps: float | None = None) -> Arrays:
        """What the file is fed for a short clip, or for a long one's first segment."""
        return next(self._feeds(self._open(video, fps=fps)))

    def _judge(self, frames: Video) -> Verdict:
        outputs = self._run(frames)
        # The heads are linear, so averaging the segments' logits is averaging their features.
        each = outputs["probabilities"].astype(np.float64)
        odds, against = (np.exp(np.log(p.clip(1e-30)).mean(0)) for p in (each, 1 - each))
        row = odds / (odds + against if self.has_several_labels else odds.sum())
        return Verdict(
            row.astype(np.float32),
            bool(np.min(outputs.get("novelty", 0)) > 1),
            outputs["embedding"].mean(0),
        )

    def _run(self, frames: Video) -> Arrays:
        """Each output, with a row for each segment."""
        rows = [self._session.run(None, feed) for feed in self._feeds(frames)]
        names = [each.name for each in self._session.get_outputs()]
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    def _feeds(self, frames: Video) -> Iterator[Arrays]:
        segments = list(self._frames_by_segment(frames.times))
        for_flow = [each.frames_by_segment(frames.times) for each, _ in self.flow_encoders.values()]
        prefetch(frames, segments + for_flow)
        flow: Arrays = {}
        for name, (encoder, poolings) in self.flow_encoders.items():
            features = encoder.encode(frames)
            flow[name] = np.concatenate([features[pooling] for pooling in poolings])
        if wanted := self._about.get("flow"):
            flow["flow"] = FlowInput(**wanted["input"]).test_fields(frames, wanted["stacks"])
        for indices in segments:
            yield {"frames": read_rgb(frames, indices), **flow}

    def _frames_by_segment(self, times: sampling.Times) -> Iterator[sampling.Indices]:
        is_auto = self._about["network"] == AUTO
        count = count_segments(sampling.duration(times)) if is_auto else 1
        for segment in range(count):
            plan = np.array(self._about["sampling"])
            plan[:, 0] = (segment + plan[:, 0]) / count
            yield sampling.planned(times, plan)


def _open_session(path: Path, device: str, save_memory: bool) -> Any:
    providers = ["CPUExecutionProvider"]
    if (
        device in ("auto", "cuda")
        and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    ):
        providers.insert(0, "CUDAExecutionProvider")
    elif device not in ("auto", "cpu"):
        raise InputError(f"ONNX Runtime has no device '{device}' here. Use cpu.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry(
        "session.intra_op.allow_spinning", "0"
    )  # decoding needs the cores
    options.enable_mem_pattern = not save_memory
    if save_memory and path.stat().st_size > _MOSTLY_WEIGHTS_BYTES:  # both copy the weights
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    elif save_memory:
        options.enable_cpu_mem_arena = False  # it keeps freed activations
    try:
        return onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # it has a class for each kind of fault, and no base for them
        raise InputError(f"{path} cannot be loaded: {first_line(error)} Export it again.") from None
