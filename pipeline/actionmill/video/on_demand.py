"""Videos whose frames are made only when they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from actionmill.config.settings import FlowCache, FrameSettings
from actionmill.video.packets import FLOW_CODEC, PackedVideo, Packet, Video, compress
from actionmill.video.sampling import Indices, Times
from actionmill.video.seeking import frames_at


class OnDemand(ABC):
    """Each frame is made once, and passes through the cache's codec as a shard's does."""

    def __init__(self, times: Times, width: int, height: int) -> None:
        self.times, self.width, self.height = times, width, height
        self._made: dict[int, av.VideoFrame] = {}

    def frames_at(self, indices: Indices) -> Iterator[av.VideoFrame]:
        if len(new := np.setdiff1d(indices, list(self._made))):
            made = PackedVideo.in_memory(self._packets(new)).frames_at(np.arange(len(new)))
            self._made.update(zip(new.tolist(), made, strict=True))
        return (self._made[index] for index in indices.tolist())

    @abstractmethod
    def _packets(self, indices: Indices) -> Iterator[Packet]: ...


class FramesOnDemand(OnDemand):
    """A long file, of which only the segments around the frames asked for are decoded."""

    def __init__(self, path: Path, caps: FrameSettings, times: Times) -> None:
        (first,) = frames_at(path, caps, times[:1])
        super().__init__(times, first.image.width, first.image.height)
        self._path, self._caps = path, caps

    def _packets(self, indices: Indices) -> Iterator[Packet]:
        return compress(frames_at(self._path, self._caps, self.times[indices]))


class FlowOnDemand(OnDemand):
    """The very fields that a shard would hold: each is computed and compressed by itself."""

    def __init__(self, frames: Video, cache: FlowCache, threads: int) -> None:
        from actionmill.video.flow import flow_cache  # an install for inference may lack OpenCV

        self._frames, self._cache, self._threads = frames, cache, threads
        self._pairs = flow_cache.pairs_for(frames.times, cache)
        times = np.array([pair.seconds for pair in self._pairs], np.float64)
        super().__init__(times, *flow_cache.field_size(frames, cache))

    def _packets(self, indices: Indices) -> Iterator[Packet]:
        from actionmill.video.flow import flow_cache

        pairs = [self._pairs[index] for index in indices]
        with ThreadPoolExecutor(self._threads) as pool:
            images = flow_cache.flow_frames(self._frames, self._cache, pairs, pool.map)
            yield from compress(images, FLOW_CODEC)
