"""Runs pathways on every test view of each video."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch

from actionmill.config.settings import Testing
from actionmill.datasets.clips import Clip
from actionmill.errors import InputError
from actionmill.evaluation.scores import Probabilities, Scores
from actionmill.inputs.base import Views
from actionmill.inputs.loading import InputReader, VideoViews, loader
from actionmill.inputs.targets import class_numbers
from actionmill.models import tuning
from actionmill.models.network import Output, Pathway
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware, to_device
from actionmill.runtime.progress import track

T = TypeVar("T")

ONE_VIEW = Testing(clips=1, crops=1, enlarge=1)

# Input pixels per pass. A CPU is fastest on what fits its caches, a GPU on all views at once.
_PIXELS_PER_PASS = {"cpu": 2**21, "mps": 2**24, "cuda": 2**25}


class Scorer:
    def __init__(
        self,
        pathways: Mapping[str, Pathway],
        reader: InputReader,
        test: Testing,
        hardware: Hardware,
    ) -> None:
        self._pathways = {
            name: tuning.place(tuning.for_inference(pathway), hardware.device)
            for name, pathway in pathways.items()
        }
        for pathway in self._pathways.values() if hardware.bf16 else ():
            tuning.cast_large_layers(pathway)
            if hardware.device.type == "cpu":
                tuning.fold_stems(pathway)
        self._reader, self._test, self._hardware = reader.for_pathways(pathways), test, hardware

    def of_views(self, video: Mapping[str, Views]) -> dict[str, Output]:
        """Each pathway's features and logits as float32 (clips, crops, ...)."""
        return {name: self._run(pathway, video) for name, pathway in self._pathways.items()}

    def each(self, clips: Sequence[Clip], keep: Callable[[dict[str, Output]], T]) -> list[T]:
        """What `keep` takes from each clip's outputs. The job's processes share the work."""
        own = VideoViews(self._reader, ranks.share_of(clips), self._test)
        videos = loader(own, self._hardware, batch_size=None)
        bar = track(videos, "scoring", len(own))
        return ranks.reunite([keep(self.of_views(video)) for video in bar])

    def scores(self, clips: Sequence[Clip], classes: Sequence[str]) -> Scores:
        rows = self.each(clips, probabilities_of)
        pathways = {name: np.stack([row[name] for row in rows]) for name in self._pathways}
        return Scores([clip.name for clip in clips], class_numbers(clips, classes), pathways)

    @torch.inference_mode()
    def _run(self, pathway: Pathway, video: Mapping[str, Views]) -> Output:
        device, crops = self._hardware.device, self._test.crops
        kinds = [self._reader.inputs[name] for name in pathway.reads]
        frames = [to_device(video[name].frames, device) for name in pathway.reads]
        windows = [video[name].windows for name in pathway.reads]
        # In a short video several clips are the same frames, which are run once.
        count = max(map(len, windows))
        joined = torch.cat([each.expand(count, -1) for each in windows], dim=1)
        distinct, distinct_of_clip = joined.unique(dim=0, return_inverse=True)
        pixels = crops * sum(kind.frames * kind.size**2 for kind in kinds)
        outputs = []
        for chunk in distinct.split(max(1, _PIXELS_PER_PASS[device.type] // pixels)):
            parts = zip(kinds, frames, chunk.split([w.shape[1] for w in windows], 1), strict=True)
            inputs = [
                tuning.channels_last(kind.view_batch(its, rows, crops)) for kind, its, rows in parts
            ]
            with self._hardware.autocast():
                outputs.append(pathway(*inputs))
        columns = (torch.cat(column).float().cpu() for column in zip(*outputs, strict=True))
        return Output(*(each.unflatten(0, (-1, crops))[distinct_of_clip] for each in columns))


def probabilities_of(outputs: Mapping[str, Output]) -> dict[str, Probabilities]:
    if not all(output.logits.isfinite().all() for output in outputs.values()):
        raise InputError(
            "The model's scores are not numbers, so its training diverged. "
            "Lower the model's train.lr in params.yaml."
        )
    return {name: output.logits.softmax(-1).numpy() for name, output in outputs.items()}
