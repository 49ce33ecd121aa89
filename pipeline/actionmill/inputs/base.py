"""What every kind of input has to say: how it is cached, read, augmented and shown.

Planning reads these classes, so they import torch and the video libraries only inside methods.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from actionmill.config.settings import Settings, Testing
from actionmill.errors import InputError
from actionmill.inputs.crops import Box, multi_scale, padded, scale_jitter
from actionmill.video import sampling
from actionmill.video.sizes import even

if TYPE_CHECKING:
    from collections.abc import Hashable, Iterator

    from torch import Tensor

    from actionmill.inputs.pixels import Packed
    from actionmill.video.flow.methods import Pixels
    from actionmill.video.packets import Packet, Video
    from actionmill.video.sampling import Indices

Size = tuple[int, int]  # width and height in pixels
Zoom = Annotated[float, Field(ge=1)]


class Views(NamedTuple):
    """All test views of one video. Each frame is there once, however many views show it."""

    frames: Packed  # uncropped, the short side scaled to the crop's
    windows: Tensor  # (clips, frames): rows of `frames`. One window may stand for all clips.


class TypicalClip(NamedTuple):
    """The mean clip of a dataset, as the frame cache holds it."""

    seconds: float
    frames: float
    aspect: float  # the long side over the short one
    pixels: float  # of a cached frame
    source_pixels: float  # of all the frames that are decoded from its file


class CacheCost(NamedTuple):
    """What caching one clip takes."""

    disk_bytes: float
    core_seconds: float


class Input(Settings):
    """One input of a model. As it stands, it gives RGB frames as (N, 3, frames, size, size).

    A kind of input overrides what differs, and at least says which frames it takes.
    """

    frames: int = Field(ge=1, le=512)
    size: int = Field(default=224, ge=16, le=1024, multiple_of=2)
    crop: Literal["multi-scale", "center", "random", "whole", "padded"] = "multi-scale"
    zoom: tuple[Zoom, Zoom] = (1.143, 1.429)  # for the crops `center` and `random`

    # The stage whose shards it reads. Any but `frames` derives its shards from the frame cache.
    stage: ClassVar[str] = "frames"
    stage_version: ClassVar[int] = 1  # raise it when the shards change for the same frames

    @property
    def sees_whole_frame(self) -> bool:
        return self.crop in ("whole", "padded")

    @property
    def channels(self) -> int:
        """Of each image that a backbone encodes."""
        return 3

    @property
    def images(self) -> int:
        """How many images of a sample a backbone may encode together."""
        return self.frames

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one training sample, as the network gets it."""
        return self.channels, self.frames, self.size, self.size

    @property
    def cache(self) -> Hashable:
        """Plain data that decides the derived shards' content. As text, it names their folder."""
        return None

    def derive(self, video: Video) -> Iterator[Packet]:
        """What a derived shard holds for a video's cached frames."""
        raise NotImplementedError

    def as_cached(self, video: Video, threads: int) -> Video:
        """The same in memory, so that a prediction agrees with the scores from the shards."""
        from actionmill.video.packets import PackedVideo

        return PackedVideo.in_memory(self.derive(video)) if self.cache else video

    def cache_cost(self, clip: TypicalClip) -> CacheCost:
        """Beyond that of the frame cache."""
        return CacheCost(0, 0)

    def sample(self, video: Video, rng: np.random.Generator, *, flip: bool) -> Packed:
        """One augmented training sample, still as bytes."""
        # The crop is drawn first, so that inputs with equal generators are cropped alike.
        box = self._random_crop(video, rng)
        return self._read(video, self._training_frames(video, rng), box, (self.size,) * 2, flip)

    def batch(self, samples: Packed) -> Tensor:
        """The network's input, (N, *shape), for a batch of samples."""
        return self.assemble(self._normalise(samples))

    def views(self, video: Video, test: Testing) -> Views:
        import torch

        frames, rows = np.unique(self._test_windows(video, test.clips), return_inverse=True)
        side = even(self.size * test.enlarge)
        scale = side / min(video.width, video.height)
        size = even(video.width * scale), even(video.height * scale)
        whole = Box(0, 0, video.width, video.height)
        packed = self._read(
            video, frames, whole, (side, side) if self.sees_whole_frame else size, False
        )
        return Views(packed, torch.from_numpy(rows))

    def view_batch(self, frames: Packed, windows: Tensor, crops: int) -> Tensor:
        """The network's input for each crop of each window, spread along the long side."""
        import torch

        values = self._normalise([part[windows] for part in frames])
        height, width = values.shape[-2:]
        # Networks take the channels last. That is cheaper before overlapping crops multiply them.
        values = values.movedim(-3, -1).contiguous()
        side, long_axis = min(height, width), -2 if width > height else -3
        starts = 2 * np.rint(sampling.evenly(abs(width - height), crops) / 2).astype(int)
        cropped = torch.stack([values.narrow(long_axis, start, side) for start in starts], dim=1)
        return self.assemble(cropped.flatten(0, 1).movedim(-1, -3))

    def preview(self, sample: Tensor) -> tuple[list[Pixels], str]:
        """One sample as uint8 RGB images (H, W, 3) for a page, and their caption."""
        from actionmill.inputs import pixels

        return pixels.as_images(sample, pixels.MEAN, pixels.STD), f"{self.frames} × {self.size} px"

    def central_moments(self, video: Video, cached: Video) -> sampling.Times:
        """When the frames of the central view are shown in `video`, the source of `cached`."""
        return cached.times[self._test_windows(cached, 1)[0]]

    def heat_by_frame(self, heat: Tensor, sample: Tensor) -> Tensor:
        """A map (steps, h, w) over one sample, as maps over the frames that it was made from."""
        return heat

    def test_plan(self, clips: int) -> sampling.Plan:
        """The frames of `_test_windows`, as (windows, frames, 3), for an exported model."""
        raise InputError(f"{type(self).__name__} has no test_plan, so it cannot be exported.")

    @abstractmethod
    def _training_frames(self, video: Video, rng: np.random.Generator) -> Indices:
        """The numbers of the frames of one training sample, in rising order."""

    @abstractmethod
    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        """The same for each of the `clips` test views in time; one window may serve for all."""

    def _random_crop(self, video: Video, rng: np.random.Generator) -> Box:
        if self.crop == "whole":
            return Box(0, 0, video.width, video.height)
        if self.crop == "padded":
            return padded(video.width, video.height, rng)
        if self.crop == "multi-scale":
            return multi_scale(video.width, video.height, rng)
        return scale_jitter(video.width, video.height, self.zoom, self.crop == "center", rng)

    def _read(self, video: Video, indices: Indices, box: Box, size: Size, flip: bool) -> Packed:
        from actionmill.inputs import pixels

        return pixels.cut(video, indices, box, size, flip=flip)

    def _normalise(self, packed: Packed) -> Tensor:
        """float32 (..., T, channels, H, W)."""
        from actionmill.inputs import pixels

        return pixels.normalised_rgb(packed)

    def assemble(self, values: Tensor) -> Tensor:
        """From (N, T, channels, H, W) to what the network takes."""
        return values.transpose(1, 2)
