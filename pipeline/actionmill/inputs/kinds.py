"""The kinds of input that a model can declare."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actionmill.config.settings import ClipInput, FlowInput, Inputs, StillsInput, SuperImageInput
from actionmill.inputs import augment, pixels
from actionmill.inputs.base import Feed, Size
from actionmill.inputs.crops import Box, draw_crop
from actionmill.inputs.pixels import Packed
from actionmill.video import sampling
from actionmill.video.packets import Video
from actionmill.video.sampling import Indices

_NOISE_FLOOR = 0.02  # keeps the differences of a still clip from being scaled up


class ColourFeed(Feed):
    """Gives (N, 3, T, H, W)."""

    def _cut(self, video: Video, indices: Indices, box: Box, size: Size, flip: bool) -> Packed:
        return pixels.cut(video, indices, box, size, flip=flip)

    def _floats(self, packed: Packed) -> Tensor:
        return pixels.normalised_rgb(packed)

    def _assemble(self, values: Tensor) -> Tensor:
        return values.transpose(1, 2)


@dataclass(frozen=True)
class ClipFeed(ColourFeed):
    settings: ClipInput

    def sample(self, video: Video, rng: np.random.Generator, *, flip: bool) -> Packed:
        settings = self.settings
        if settings.augment is None:
            return super().sample(video, rng, flip=flip)
        box = draw_crop(settings, video.width, video.height, rng)
        drawn = augment.draw(settings.augment, box, settings.size, settings.frames, flip, rng)
        moments = drawn.moments * settings.seconds / settings.frames
        start = sampling.random_start(video.times, moments[-1], rng)
        indices = sampling.shown_at(video.times, start + moments)
        return (
            *pixels.warp(video, indices, drawn.warp, settings.size),
            torch.from_numpy(drawn.lab_shift).float().repeat(settings.frames, 1),
            torch.from_numpy(drawn.visible),
        )

    def _draw(self, video: Video, rng: np.random.Generator) -> Indices:
        return self._window(video, sampling.random_start(video.times, self.settings.seconds, rng))

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        starts = sampling.spread_starts(video.times, self.settings.seconds, clips)
        return [self._window(video, start) for start in starts]

    def _window(self, video: Video, start: float) -> Indices:
        return sampling.window(video.times, start, self.settings.seconds, self.settings.frames)

    def _assemble(self, values: Tensor) -> Tensor:
        if self.settings.differences:
            values = values.diff(dim=1, append=values[:, -1:])
            values /= values.std((1, 2, 3, 4), keepdim=True) + _NOISE_FLOOR
        return super()._assemble(values)


@dataclass(frozen=True)
class StillsFeed(ColourFeed):
    """Reads a video's tiles, which span it and so serve every clip."""

    settings: StillsInput

    def _draw(self, video: Video, rng: np.random.Generator) -> Indices:
        return np.arange(len(video.times))

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        return [np.arange(len(video.times))]


class SuperImageFeed(StillsFeed):
    """Gives (N, 3, side × H, side × W): the tiles row by row, then zeros."""

    def _assemble(self, values: Tensor) -> Tensor:
        count, tiles, channels, height, width = values.shape
        side = math.ceil(math.sqrt(tiles))
        padded = functional.pad(values, (0, 0, 0, 0, 0, 0, 0, side**2 - tiles))
        grid = padded.unflatten(1, (side, side)).permute(0, 3, 1, 4, 2, 5)
        return grid.reshape(count, channels, side * height, side * width)


@dataclass(frozen=True)
class FlowFeed(Feed):
    """Gives (N, 2 × fields, segments, H, W), the channels as x₁, y₁, x₂, y₂ and so on."""

    settings: FlowInput

    def _draw(self, video: Video, rng: np.random.Generator) -> Indices:
        count = self.settings.segments
        return np.concatenate(self._stacks(video, (np.arange(count) + rng.random(count)) / count))

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        return self._stacks(video, (np.arange(clips) + 0.5) / clips)

    def _stacks(self, video: Video, places: sampling.Times) -> list[Indices]:
        return sampling.unbroken_runs(video.times, self.settings.frames, places)

    def _cut(self, video: Video, indices: Indices, box: Box, size: Size, flip: bool) -> Packed:
        return pixels.cut_flow(video, indices, box, size, flip=flip)

    def _floats(self, packed: Packed) -> Tensor:
        return pixels.normalised_flow(packed)

    def _assemble(self, values: Tensor) -> Tensor:
        if self.settings.remove_mean:
            values = values - values.mean((-2, -1), keepdim=True)
        return values.unflatten(1, (-1, self.settings.frames)).flatten(2, 3).transpose(1, 2)


_FEEDS: dict[type, Callable[[Any], Feed]] = {
    ClipInput: ClipFeed,
    FlowInput: FlowFeed,
    StillsInput: StillsFeed,
    SuperImageInput: SuperImageFeed,
}


def feeds_for(inputs: Inputs) -> dict[str, Feed]:
    return {name: _FEEDS[type(each)](each) for name, each in inputs.declared().items()}
