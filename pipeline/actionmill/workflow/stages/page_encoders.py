"""What a page asks of `auto`'s encoders. It is cached, so that new labels run no encoder again."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from actionmill.datasets.clips import Clip
from actionmill.errors import InputError
from actionmill.inputs.crops import Box
from actionmill.inputs.features import FeaturesInput
from actionmill.models.auto import Floats, LinearHeads
from actionmill.models.encoders.base import Encoder
from actionmill.models.encoders.registry import create_encoder
from actionmill.report.heat_maps import HeatMap, heat_panel
from actionmill.report.media import Panel
from actionmill.report.predictions import ClipPrediction
from actionmill.storage.files import digest, read_json, replacing
from actionmill.storage.shards.features import Features, FeatureShard, stack_rows
from actionmill.storage.shards.reader import shard_holding
from actionmill.video import sampling
from actionmill.video.packets import PackedVideo, read_rgb
from actionmill.workflow.jobs import VERSIONS, PageJob

_CACHE = Path(".work/pages")


def video_of(job: PageJob, clip: str) -> PackedVideo:
    assert job.frames
    return shard_holding(clip, job.frames).video(clip)


class PageEncoders:
    def __init__(self, job: PageJob, cores: int) -> None:
        self._job, self._cores = job, cores
        self._settings = job.model.inputs.encoders()
        self._encoder = cache(self._load)

    def heat_panel(self, example: ClipPrediction, footage: str) -> Panel:
        """Where the encoder with the most weight finds the predicted class."""
        run, video = self._job.folders[example.split], video_of(self._job, example.clip)
        heads, shares = LinearHeads.read(run), read_json(run.card)["stream_weights"]
        name = max(heads.encoders, key=shares.__getitem__)
        try:
            local = self._localised(self._settings[name], video, footage)
        except InputError:  # as in a clone that has the features, and no network
            return Panel("Where it looked", "No map: the encoder's weights are not at hand.", "", 1)
        evidence = np.sum(
            [
                local[pooling]
                @ ((head.weight[:, example.predicted] - head.weight.mean(1)) / head.scale)
                for (encoder, pooling), head in heads.heads.items()
                if encoder == name
            ],
            axis=0,
        )
        heat = (evidence - np.median(evidence)).clip(0)
        heat = (heat / max(np.quantile(heat, 0.99), 1e-12)).clip(max=1).astype(np.float32)
        found = HeatMap(heat, local["moments"].astype(np.float64), Box(*local["box"].tolist()))
        return heat_panel(f"Where it looked: {name}", video, found)

    def still_features(self, dataset: str, clips: Sequence[Clip]) -> Floats | None:
        """None unless the model has X-CLIP among its candidates, and so has its weights at hand."""
        xclip = next((each for each in self._settings.values() if each.encoder == "xclip"), None)
        if xclip is None:
            return None
        settings = xclip.model_copy(update={"encoder": "xclip-still", "view": "whole"})
        path, shard = _CACHE / f"{self._key(settings, dataset)}.h5", FeatureShard()
        with suppress(InputError):
            shard = FeatureShard.read(path, {clip.footage for clip in clips})
        if new := {clip.footage: clip.name for clip in clips if clip.footage not in shard.rows}:
            for footage, name in new.items():
                video = video_of(self._job, name)
                middle = read_rgb(video, sampling.spread(video.times, 1))
                shard.rows[footage] = self._encoder(settings).encode_segment(middle)
            shard.write(path)
        return np.hstack(list(stack_rows(shard.rows, (clip.footage for clip in clips)).values()))

    def _localised(self, settings: FeaturesInput, video: PackedVideo, footage: str) -> Features:
        path = _CACHE / f"{self._key(settings, footage)}.npz"
        if not path.exists():
            encoder = self._encoder(settings)
            segments = encoder.frames_by_segment(video.times)
            indices = segments[len(segments) // 2]
            frames, box = encoder.view_of(read_rgb(video, indices))
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(
                    file,
                    allow_pickle=False,
                    moments=video.times[indices],
                    box=np.array(box),
                    **encoder.localise(frames),
                )
        with np.load(path) as stored:
            return dict(stored)

    def _key(self, settings: FeaturesInput, subject: str) -> str:
        frames = self._job.frames and self._job.frames.folder.name  # it names the caps
        return digest(
            settings.model_dump(), subject, frames, VERSIONS["page"], VERSIONS["features"]
        )[:24]

    def _load(self, settings: FeaturesInput) -> Encoder:
        import torch

        torch.set_num_threads(self._cores)
        return create_encoder(settings)
