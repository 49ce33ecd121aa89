"""How an input is drawn for training and viewed for testing, whatever its kind."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actionmill.config.settings import Input, Testing
from actionmill.inputs.crops import Box, draw_crop
from actionmill.inputs.pixels import Packed
from actionmill.video import sampling
from actionmill.video.convert import even
from actionmill.video.packets import Video
from actionmill.video.sampling import Indices

Size = tuple[int, int]  # width, height


class Views(NamedTuple):
    """All test views of one video. Each frame is there once, however many views show it."""

    frames: Packed  # uncropped, the short side scaled to the crop's
    windows: Tensor  # (clips, frames): rows of `frames`. One window may stand for all clips.


class Feed(ABC):
    """One declared input of a model."""

    settings: Input

    def sample(self, video: Video, rng: np.random.Generator, *, flip: bool) -> Packed:
        # The crop is drawn first, so that feeds with equal generators crop in step.
        box = draw_crop(self.settings, video.width, video.height, rng)
        return self._cut(video, self._draw(video, rng), box, (self.settings.size,) * 2, flip)

    def batch(self, samples: Packed) -> Tensor:
        """The network's input for a batch of samples."""
        return self._assemble(self._floats(samples))

    def views(self, video: Video, test: Testing) -> Views:
        frames, rows = np.unique(self._test_windows(video, test.clips), return_inverse=True)
        size = self._test_size(video, even(self.settings.size * test.enlarge))
        whole = Box(0, 0, video.width, video.height)
        return Views(self._cut(video, frames, whole, size, False), torch.from_numpy(rows))

    def view_batch(self, frames: Packed, windows: Tensor, crops: int) -> Tensor:
        """The network's input for each crop of each window, spread along the long side."""
        values = self._floats([part[windows] for part in frames])
        height, width = values.shape[-2:]
        # Networks take the channels last. That is cheaper before overlapping crops multiply them.
        values = values.movedim(-3, -1).contiguous()
        side, long_axis = min(height, width), -2 if width > height else -3
        starts = 2 * np.rint(sampling.evenly(abs(width - height), crops) / 2).astype(int)
        cropped = torch.stack([values.narrow(long_axis, start, side) for start in starts], dim=1)
        return self._assemble(cropped.flatten(0, 1).movedim(-1, -3))

    def _test_size(self, video: Video, side: int) -> Size:
        if self.settings.sees_whole_frame:
            return side, side
        scale = side / min(video.width, video.height)
        return even(video.width * scale), even(video.height * scale)

    @abstractmethod
    def _draw(self, video: Video, rng: np.random.Generator) -> Indices: ...

    @abstractmethod
    def _test_windows(self, video: Video, clips: int) -> list[Indices]: ...

    @abstractmethod
    def _cut(self, video: Video, indices: Indices, box: Box, size: Size, flip: bool) -> Packed: ...

    @abstractmethod
    def _floats(self, packed: Packed) -> Tensor:
        """Normalised (..., T, channels, H, W)."""

    @abstractmethod
    def _assemble(self, values: Tensor) -> Tensor:
        """From (N, T, channels, H, W) to what the network takes."""
