"""The input `flow`: stacks of optical flow fields."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from actionmill.config.settings import FlowCache, FlowMethod
from actionmill.inputs.base import CacheCost, Input, Size, TypicalClip
from actionmill.inputs.crops import Box
from actionmill.video import sampling

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

    from actionmill.inputs.pixels import Packed
    from actionmill.video.flow.methods import Pixels
    from actionmill.video.packets import Packet, Video
    from actionmill.video.sampling import Indices

_BYTES_PER_PIXEL = 0.06
_SECONDS_PER_PIXEL = {"tvl1": 3e-7, "farneback": 1.5e-7}


class FlowInput(Input):
    """Stacks of `frames` fields: one stack across the video or, with `step`, dense ones.

    The network gets (N, 2 × frames, segments, H, W), the channels as x₁, y₁, x₂, y₂ and so on.
    """

    method: FlowMethod = "tvl1"
    step: float | None = Field(default=None, ge=0.01)
    max_fields: int = Field(default=256, ge=1, le=100_000)
    short_side: int = Field(default=128, ge=16, le=1000, multiple_of=2)
    segments: int = Field(default=1, ge=1, le=64)
    remove_mean: bool = False

    stage = "flow"

    @property
    def channels(self) -> int:
        return 2 * self.frames

    @property
    def images(self) -> int:
        return 1  # the number of stacks differs between training and testing

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.segments, self.size, self.size

    @property
    def cache(self) -> FlowCache:
        square = self.crop == "whole"
        side = self.size if square else self.short_side
        bound = max(self.max_fields, self.frames) if self.step else self.frames
        return FlowCache(self.method, side, square, self.frames, self.step, bound)

    def derive(self, video: Video) -> Iterator[Packet]:
        from actionmill.video.flow.flow_cache import flow_frames
        from actionmill.video.packets import FLOW_CODEC, compress

        return compress(flow_frames(video, self.cache), FLOW_CODEC)

    def as_cached(self, video: Video, threads: int) -> Video:
        from actionmill.video.on_demand import FlowOnDemand

        return FlowOnDemand(video, self.cache, threads)

    def cache_cost(self, clip: TypicalClip) -> CacheCost:
        cache = self.cache
        fields = min(clip.seconds / self.step, cache.max_fields) if self.step else self.frames
        area = cache.side**2 if cache.square else min(clip.pixels, cache.side**2 * clip.aspect)
        pixels = fields * area
        return CacheCost(_BYTES_PER_PIXEL * pixels, _SECONDS_PER_PIXEL[self.method] * pixels)

    def preview(self, sample: Tensor) -> tuple[list[Pixels], str]:
        from actionmill.inputs.pixels import FLOW_UNIT
        from actionmill.video.flow.colours import colour_coded

        fields = self._fields_of(sample).movedim(1, -1).contiguous().numpy()
        fast = max(np.quantile(np.linalg.norm(fields, axis=-1), 0.99), 1 / FLOW_UNIT)
        key = "red moves right, green down, cyan left and violet up; white is still"
        return [colour_coded(field, float(fast)) for field in fields], key

    def _fields_of(self, sample: Tensor) -> Tensor:
        """(fields, 2, H, W). Taking the mean off sets the background moving, which is undone."""
        fields = sample.transpose(0, 1).reshape(-1, 2, *sample.shape[-2:])
        return fields - self.remove_mean * fields.flatten(2).median(2).values[..., None, None]

    def heat_by_frame(self, heat: Tensor, sample: Tensor) -> Tensor:
        """A stack has one map. Each field gets it only where that field moves."""
        from torch.nn import functional

        speed = self._fields_of(sample)[: self.frames].norm(dim=1)
        moving = (speed / speed.quantile(0.97).clamp_min(1e-3)).clamp_max(1)
        heat = moving * functional.interpolate(heat[None, :1], speed.shape[1:], mode="bilinear")[0]
        return heat / heat.max().clamp_min(1e-6)

    def test_fields(self, frames: Video, stacks: int) -> np.typing.NDArray[np.float32]:
        """The test views' fields (stacks × frames, 2, H, W) in pixels, for an exported model."""
        from actionmill.video.flow import flow_cache

        flow = self.as_cached(frames, threads=1)
        fields, rows = np.unique(
            np.concatenate(self._test_windows(flow, stacks)), return_inverse=True
        )
        codes = np.array([flow_cache.codes_of(each) for each in flow.frames_at(fields)], np.float32)
        return ((codes[rows] - flow_cache.ZERO) * flow_cache.PIXELS_PER_CODE).astype(np.float32)

    def _training_frames(self, video: Video, rng: np.random.Generator) -> Indices:
        places = (np.arange(self.segments) + rng.random(self.segments)) / self.segments
        return np.concatenate(sampling.unbroken_runs(video.times, self.frames, places))

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        return sampling.unbroken_runs(video.times, self.frames, (np.arange(clips) + 0.5) / clips)

    def _read(self, video: Video, indices: Indices, box: Box, size: Size, flip: bool) -> Packed:
        from actionmill.inputs import pixels

        return pixels.cut_flow(video, indices, box, size, flip=flip)

    def _normalise(self, packed: Packed) -> Tensor:
        from actionmill.inputs import pixels

        return pixels.normalised_flow(packed)

    def assemble(self, values: Tensor) -> Tensor:
        if self.remove_mean:
            values = values - values.mean((-2, -1), keepdim=True)
        return values.unflatten(1, (-1, self.frames)).flatten(2, 3).transpose(1, 2)
