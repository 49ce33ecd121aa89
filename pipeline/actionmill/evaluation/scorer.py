"""Runs a network on every test view of each video."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from tqdm import tqdm

from actionmill.datasets.clips import Clip
from actionmill.errors import InputError
from actionmill.evaluation.scores import Probabilities, Scores
from actionmill.hardware import Hardware
from actionmill.loading.datasets import Source, VideoViews, loader
from actionmill.loading.inputs import Feed, Views
from actionmill.models import tuning
from actionmill.models.network import Network
from actionmill.settings import Testing

# Input pixels per pass. A CPU is fastest on what fits its caches, a GPU on all views at once.
_PIXELS_PER_PASS = {"cpu": 2**22, "mps": 2**24, "cuda": 2**25}


class Scorer:
    def __init__(
        self, network: Network, feeds: Mapping[str, Feed], test: Testing, hardware: Hardware
    ) -> None:
        self._network = tuning.place(tuning.for_inference(network), hardware.device)
        self._feeds, self._test, self._hardware = feeds, test, hardware

    @torch.inference_mode()
    def __call__(self, video: Mapping[str, Views]) -> dict[str, Probabilities]:
        """Each pathway's probabilities for one video, as (clips, crops, classes)."""
        device, crops, scores = self._hardware.device, self._test.crops, {}
        for name, pathway in self._network.pathways.items():
            views = video[pathway.reads]
            views = views._replace(planes=views.planes.to(device))
            batches = self._feeds[pathway.reads].view_batches(
                views, crops, _PIXELS_PER_PASS[device.type]
            )
            with self._hardware.autocast():
                logits = torch.cat([pathway(tuning.channels_last(x)).logits for x in batches])
            by_window = logits.float().softmax(1).unflatten(0, (-1, crops)).cpu()
            scores[name] = by_window[views.window_of_clip].numpy()
        return scores


def score_clips(
    network: Network,
    source: Source,
    clips: Sequence[Clip],
    classes: Sequence[str],
    *,
    test: Testing,
    hardware: Hardware,
) -> Scores:
    scorer = Scorer(network, source.feeds, test, hardware)
    videos = loader(VideoViews(source, clips, test), hardware, batch_size=None)
    pathways: dict[str, Probabilities] = {}
    for row, video in enumerate(tqdm(videos, "scoring", leave=False, unit="video", disable=None)):
        for name, views in scorer(video).items():
            if not np.isfinite(views).all():
                raise InputError(
                    f"The scores of {clips[row].name} are not numbers, so training diverged. "
                    "Lower the model's train.lr in params.yaml."
                )
            if name not in pathways:
                pathways[name] = np.empty((len(clips), *views.shape), np.float32)
            pathways[name][row] = views
    numbers = {label: number for number, label in enumerate(classes)}
    labels = np.array([numbers[clip.label] for clip in clips])
    return Scores([clip.name for clip in clips], labels, pathways)
