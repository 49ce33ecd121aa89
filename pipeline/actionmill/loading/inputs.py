"""How each kind of input is drawn for training, viewed for testing and shaped for a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actionmill.loading import crops
from actionmill.loading.pixels import Planes, cut, normalised_rgb
from actionmill.settings import ClipInput, Input, Inputs, SuperImageInput, Testing
from actionmill.video import sampling
from actionmill.video.convert import even
from actionmill.video.packets import PackedVideo
from actionmill.video.sampling import Indices


class Views(NamedTuple):
    """All test views of one video. Each frame is there once, however many views show it."""

    planes: Planes  # whole frames, the short side scaled to the crop's
    windows: Tensor  # (distinct windows, frames): rows of `planes`
    window_of_clip: Tensor  # (clips,): in a short video several clips are the same window


class Feed(ABC):
    """One declared input of a model."""

    settings: Input

    def sample(self, video: PackedVideo, rng: np.random.Generator, *, flip: bool) -> Planes:
        indices, box = self._draw(video, rng)
        return cut(video, indices, box, (self.settings.size,) * 2, flip=flip)

    def blank(self, count: int) -> Planes:
        """A batch of samples that show nothing."""
        frames, size = self.settings.frames, self.settings.size
        shapes = (frames, size, size), (frames, 2, size // 2, size // 2)
        return Planes(*(torch.zeros(count, *shape, dtype=torch.uint8) for shape in shapes))

    def views(self, video: PackedVideo, test: Testing) -> Views:
        windows, window_of_clip = np.unique(
            self._test_windows(video, test.clips), axis=0, return_inverse=True
        )
        frames, rows = np.unique(windows, return_inverse=True)
        scale = even(self.settings.size * test.enlarge) / min(video.width, video.height)
        size = even(video.width * scale), even(video.height * scale)
        planes = cut(video, frames, crops.Box(0, 0, video.width, video.height), size)
        return Views(planes, torch.from_numpy(rows), torch.from_numpy(window_of_clip))

    def batch(self, planes: Planes) -> Tensor:
        """The network's input for a batch of samples."""
        return self._assemble(normalised_rgb(planes))

    def view_batches(self, views: Views, crop_count: int, pixels: int) -> Iterator[Tensor]:
        """The network's inputs for all views, window by window, about `pixels` at a time."""
        height, width = views.planes.luma.shape[-2:]
        side, long_axis = min(height, width), -1 if width > height else -2
        starts = 2 * np.rint(sampling.evenly(abs(width - height), crop_count) / 2).astype(int)
        at_once = max(1, pixels // (views.windows.shape[1] * crop_count * side**2))
        for rows in views.windows.split(at_once):
            rgb = normalised_rgb(Planes(*(plane[rows] for plane in views.planes)))
            cropped = torch.stack([rgb.narrow(long_axis, start, side) for start in starts], dim=1)
            yield self._assemble(cropped.flatten(0, 1))

    @abstractmethod
    def _draw(self, video: PackedVideo, rng: np.random.Generator) -> tuple[Indices, crops.Box]: ...

    @abstractmethod
    def _test_windows(self, video: PackedVideo, clips: int) -> list[Indices]: ...

    @abstractmethod
    def _assemble(self, rgb: Tensor) -> Tensor:
        """From (N, T, 3, H, W) to what the network takes."""


@dataclass(frozen=True)
class ClipFeed(Feed):
    """Gives (N, 3, T, H, W) from a video's frames."""

    settings: ClipInput

    def _draw(self, video: PackedVideo, rng: np.random.Generator) -> tuple[Indices, crops.Box]:
        clip = self.settings
        start = sampling.random_start(video.times, clip.seconds, rng)
        box = crops.scale_jitter(video.width, video.height, clip.zoom, clip.crop == "center", rng)
        return self._window(video, start), box

    def _test_windows(self, video: PackedVideo, clips: int) -> list[Indices]:
        starts = sampling.spread_starts(video.times, self.settings.seconds, clips)
        return [self._window(video, start) for start in starts]

    def _window(self, video: PackedVideo, start: float) -> Indices:
        return sampling.window(video.times, start, self.settings.seconds, self.settings.frames)

    def _assemble(self, rgb: Tensor) -> Tensor:
        return rgb.transpose(1, 2)


@dataclass(frozen=True)
class SuperImageFeed(Feed):
    """Gives (N, 3, side × H, side × W) from a video's tiles: row by row, then zeros."""

    settings: SuperImageInput

    def _draw(self, video: PackedVideo, rng: np.random.Generator) -> tuple[Indices, crops.Box]:
        return np.arange(len(video)), crops.multi_scale(video.width, video.height, rng)

    def _test_windows(self, video: PackedVideo, clips: int) -> list[Indices]:
        return [np.arange(len(video))]  # it spans the video, so it serves every clip

    def _assemble(self, rgb: Tensor) -> Tensor:
        count, tiles, channels, height, width = rgb.shape
        side = math.ceil(math.sqrt(tiles))
        grid = functional.pad(rgb, (0, 0, 0, 0, 0, 0, 0, side**2 - tiles)).unflatten(
            1, (side, side)
        )
        return grid.permute(0, 3, 1, 4, 2, 5).reshape(count, channels, side * height, side * width)


def feeds_for(inputs: Inputs) -> dict[str, Feed]:
    kinds = {ClipInput: ClipFeed, SuperImageInput: SuperImageFeed}
    return {name: kinds[type(each)](each) for name, each in inputs.declared().items()}
