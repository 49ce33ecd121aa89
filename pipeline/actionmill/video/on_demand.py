"""Videos whose frames are made only when they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from actionmill.config.settings import FlowCache, FrameSettings
from actionmill.video.frame_index import FrameIndex
from actionmill.video.packets import FLOW_CODEC, PackedVideo, Packet, Video, compress
from actionmill.video.sampling import Indices, Times
from actionmill.video.seeking import frames_at
from actionmill.video.timing import TimedFrame


class FieldKey(NamedTuple):
    """A flow field, by its settings and by when its two frames are shown."""

    cache: FlowCache
    first_seconds: float
    second_seconds: float


class OnDemand(ABC):
    """Each frame is made once, and passes through the cache's codec as a shard's does."""

    def __init__(self, times: Times, width: int, height: int) -> None:
        self.times, self.width, self.height = times, width, height
        self._made: dict[int, av.VideoFrame] = {}

    def frames_at(self, indices: Indices) -> Iterator[av.VideoFrame]:
        self.prepare(indices)
        return (self._made[index] for index in indices.tolist())

    def prepare(self, indices: Indices) -> None:
        """Makes these frames in one go."""
        if len(new := np.setdiff1d(indices, list(self._made))):
            made = PackedVideo.in_memory(self._packets(new)).frames_at(np.arange(len(new)))
            self._made.update(zip(new.tolist(), made, strict=True))

    @abstractmethod
    def _packets(self, indices: Indices) -> Iterator[Packet]: ...


class FramesOnDemand(OnDemand):
    """A long file, of which only the frames asked for, and their references, are decoded."""

    def __init__(self, path: Path, caps: FrameSettings, index: FrameIndex) -> None:
        self._decode = partial(frames_at, path, caps, index)
        (first,) = self._decode(np.arange(1))
        super().__init__(index.times, first.image.width, first.image.height)

    def _packets(self, indices: Indices) -> Iterator[Packet]:
        return compress(self._decode(indices))


class Window:
    """A few seconds of a long video. It takes over the flow of the window that it overlaps."""

    def __init__(self, frames: Sequence[TimedFrame], before: "Window | None") -> None:
        self.start = frames[0].seconds
        packed = PackedVideo.of(each._replace(seconds=each.seconds - self.start) for each in frames)
        self.width, self.height, self.times = packed.width, packed.height, packed.times
        self.frames_at = packed.frames_at
        self.fields: dict[FieldKey, Packet] = {
            key: field
            for key, field in (before.fields.items() if before else ())
            if key.first_seconds >= self.start - 1e-3
        }


class FlowOnDemand(OnDemand):
    """The very fields that a shard would hold: each is computed and compressed by itself."""

    def __init__(self, frames: Video, cache: FlowCache, threads: int) -> None:
        from actionmill.video.flow import flow_cache  # an install for inference may lack OpenCV

        self._frames, self._cache, self._threads = frames, cache, threads
        self._start = frames.start if isinstance(frames, Window) else 0
        self._fields = frames.fields if isinstance(frames, Window) else {}
        self._pairs = flow_cache.pairs_for(frames.times, cache, self._start)
        times = np.array([pair.seconds for pair in self._pairs], np.float64)
        super().__init__(times, *flow_cache.field_size(frames, cache))

    def _packets(self, indices: Indices) -> Iterator[Packet]:
        from actionmill.video.flow import flow_cache

        pairs = [self._pairs[index] for index in indices]
        shown = (self._start + self._frames.times).round(5)
        keys = [FieldKey(self._cache, shown[pair.first], shown[pair.second]) for pair in pairs]
        if new := {k: pair for k, pair in zip(keys, pairs, strict=True) if k not in self._fields}:
            with ThreadPoolExecutor(self._threads) as pool:
                images = flow_cache.flow_frames(
                    self._frames, self._cache, [*new.values()], pool.map
                )
                self._fields.update(zip(new, compress(images, FLOW_CODEC), strict=True))
        for key, pair in zip(keys, pairs, strict=True):
            yield self._fields[key]._replace(seconds=pair.seconds, repeats=False)


def prefetch(video: Video, wanted: Iterable[Indices]) -> None:
    """Has a long file passed over once for several readers, and not once for each."""
    if isinstance(video, OnDemand):
        video.prepare(np.concatenate(list(wanted), axis=None))
