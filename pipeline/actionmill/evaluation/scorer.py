"""Runs pathways on every test view of each video."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from tqdm import tqdm

from actionmill.datasets.clips import Clip
from actionmill.errors import InputError
from actionmill.evaluation.scores import Probabilities, Scores
from actionmill.hardware import Hardware
from actionmill.loading.datasets import Source, VideoViews, class_numbers, loader
from actionmill.loading.feed import Views
from actionmill.loading.pixels import on_device
from actionmill.models import tuning
from actionmill.models.network import Output, Pathway
from actionmill.settings import Testing

ONE_VIEW = Testing(clips=1, crops=1, enlarge=1)

# Input pixels per pass. A CPU is fastest on what fits its caches, a GPU on all views at once.
_PIXELS_PER_PASS = {"cpu": 2**22, "mps": 2**24, "cuda": 2**25}


class Scorer:
    def __init__(
        self, pathways: Mapping[str, Pathway], source: Source, test: Testing, hardware: Hardware
    ) -> None:
        self._pathways = {
            name: tuning.place(tuning.for_inference(pathway), hardware.device)
            for name, pathway in pathways.items()
        }
        self._source, self._test, self._hardware = source.for_pathways(pathways), test, hardware

    def outputs(self, clips: Sequence[Clip]) -> Iterator[dict[str, Output]]:
        """For each video, each pathway's features and logits as float32 (clips, crops, ...)."""
        videos = loader(
            VideoViews(self._source, clips, self._test), self._hardware, batch_size=None
        )
        for video in tqdm(videos, "scoring", leave=False, unit="video", disable=None):
            yield {name: self._run(pathway, video) for name, pathway in self._pathways.items()}

    def scores(self, clips: Sequence[Clip], classes: Sequence[str]) -> Scores:
        pathways: dict[str, Probabilities] = {}
        for row, outputs in enumerate(self.outputs(clips)):
            for name, (_, logits) in outputs.items():
                if not logits.isfinite().all():
                    raise InputError(
                        f"The scores of {clips[row].name} are not numbers, so training diverged. "
                        "Lower the model's train.lr in params.yaml."
                    )
                if name not in pathways:
                    pathways[name] = np.empty((len(clips), *logits.shape), np.float32)
                pathways[name][row] = logits.softmax(-1).numpy()
        return Scores([clip.name for clip in clips], class_numbers(clips, classes), pathways)

    @torch.inference_mode()
    def _run(self, pathway: Pathway, video: Mapping[str, Views]) -> Output:
        device, crops = self._hardware.device, self._test.crops
        feeds = [self._source.feeds[name] for name in pathway.reads]
        frames = [on_device(video[name].frames, device) for name in pathway.reads]
        windows = [video[name].windows for name in pathway.reads]
        # In a short video several clips are the same frames, which are run once.
        count = max(map(len, windows))
        joined = torch.cat([each.expand(count, -1) for each in windows], dim=1)
        distinct, distinct_of_clip = joined.unique(dim=0, return_inverse=True)
        pixels = crops * sum(feed.settings.frames * feed.settings.size**2 for feed in feeds)
        outputs = []
        for chunk in distinct.split(max(1, _PIXELS_PER_PASS[device.type] // pixels)):
            parts = zip(feeds, frames, chunk.split([w.shape[1] for w in windows], 1), strict=True)
            inputs = [
                tuning.channels_last(feed.view_batch(its, rows, crops)) for feed, its, rows in parts
            ]
            with self._hardware.autocast():
                outputs.append(pathway(*inputs))
        columns = (torch.cat(column).float().cpu() for column in zip(*outputs, strict=True))
        return Output(*(each.unflatten(0, (-1, crops))[distinct_of_clip] for each in columns))
