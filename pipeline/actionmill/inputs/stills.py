"""The input `stills`: single frames spread over the whole video.

They are cached apart, as tiles, so that reading them needs no seeking.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from actionmill.inputs.base import CacheCost, Input, TypicalClip
from actionmill.video import sampling

if TYPE_CHECKING:
    from collections.abc import Iterator

    from actionmill.video.packets import Packet, Video
    from actionmill.video.sampling import Indices

_BYTES_PER_PIXEL = 0.15
_SECONDS_PER_PIXEL = 1.5e-8


class StillsInput(Input):
    stage = "tiles"

    @property
    def cache(self) -> int:
        return self.frames

    def derive(self, video: Video) -> Iterator[Packet]:
        """The uncropped frames, timed by their place among the tiles."""
        from actionmill.video.packets import compress
        from actionmill.video.timing import TimedFrame

        frames = video.frames_at(sampling.spread(video.times, self.frames))
        return compress(TimedFrame(place, frame) for place, frame in enumerate(frames))

    def cache_cost(self, clip: TypicalClip) -> CacheCost:
        pixels = self.frames * clip.pixels
        return CacheCost(_BYTES_PER_PIXEL * pixels, _SECONDS_PER_PIXEL * pixels)

    def _training_frames(self, video: Video, rng: np.random.Generator) -> Indices:
        return np.arange(len(video.times))

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        return [np.arange(len(video.times))]

    def central_moments(self, video: Video, cached: Video) -> sampling.Times:
        return video.times[sampling.spread(video.times, self.frames)]

    def test_plan(self, clips: int) -> sampling.Plan:
        return sampling.spread_plan(self.frames)[None]
