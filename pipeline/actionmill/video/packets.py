"""The cache's codec: small packets from which any frame decodes quickly.

Frames are MPEG-2 at a fixed quantiser. Every second one is a B-frame, which nothing refers to, so
a clip that takes every second frame decodes only half of the packets that it spans.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple, Protocol, Self, cast

import av
import numpy as np
from av.video.frame import PictureType
from numpy.typing import NDArray

from actionmill.video.convert import plane_arrays
from actionmill.video.sampling import Indices, Times
from actionmill.video.timing import TimedFrame

_CODEC = "mpeg2video"
_KEY_INTERVAL = 12
_TICK = Fraction(1, 25)  # the codec insists on a rate; real times are kept beside the packets


class Codec(NamedTuple):
    pixels: str
    quantiser: int
    key_interval: int
    b_frames: int


FRAME_CODEC = Codec("yuv420p", quantiser=3, key_interval=_KEY_INTERVAL, b_frames=1)
# Key frames only: one field predicts the next poorly, and would leave traces in a still one.
FLOW_CODEC = Codec("yuv422p", quantiser=4, key_interval=1, b_frames=0)


class Kind(IntEnum):
    KEY = 0
    PREDICTED = 1
    BETWEEN = 2


class Packet(NamedTuple):
    seconds: float
    kind: Kind
    repeats: bool  # the source's frame was the same as the one before
    data: bytes
    width: int
    height: int


def compress(frames: Iterable[TimedFrame], codec: Codec = FRAME_CODEC) -> Iterator[Packet]:
    """One packet per frame, in decoding order. The same frames give the same bytes."""
    frames = iter(frames)
    first = next(frames)
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(_CODEC, "w"))
    encoder.width, encoder.height = first.image.width, first.image.height
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = codec.pixels, _TICK, 1
    encoder.gop_size, encoder.max_b_frames = codec.key_interval, codec.b_frames
    encoder.qmin = encoder.qmax = codec.quantiser
    encoder.options = {"flags": "+bitexact", "sc_threshold": str(10**9), "bidir_refine": "0"}
    pending: dict[int, tuple[float, bool]] = {}

    def encoded() -> Iterator[av.Packet]:  # type: ignore[type-arg]
        before = None
        for index, (seconds, image) in enumerate(chain([first], frames)):
            planes = plane_arrays(image)
            pending[index] = seconds, before is not None and all(map(_equal, planes, before))
            before = planes
            # Left as they are, the source's frame types would be forced on the encoder.
            image.pts, image.time_base, image.pict_type = index, _TICK, PictureType.NONE
            yield from encoder.encode(image)
        yield from encoder.encode(None)

    latest = -1
    for packet in encoded():
        index = cast(int, packet.pts)
        kind = Kind.BETWEEN if index < latest else Kind(not packet.is_keyframe)
        latest = max(latest, index)
        seconds, repeats = pending.pop(index)
        yield Packet(seconds, kind, repeats, bytes(packet), encoder.width, encoder.height)


def _equal(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    middle = len(first) // 2  # one row nearly always settles it
    return first[middle].tobytes() == second[middle].tobytes() and np.array_equal(first, second)


class Video(Protocol):
    """Timed frames, of which any can be asked for."""

    width: int
    height: int
    times: Times

    def frames_at(self, indices: Indices) -> Iterator[av.VideoFrame]:
        """The frames at `indices`, which must not decrease."""


class PackedVideo:
    """Random access to compressed frames, wherever their bytes lie."""

    def __init__(
        self,
        width: int,
        height: int,
        *,
        seconds: Times,
        sizes: NDArray[np.uint32],
        kinds: NDArray[np.uint8],
        repeats: NDArray[np.uint8],
        read: Callable[[int, int], bytes],
    ) -> None:
        """The arrays describe the packets in decoding order; `read` gives a range of bytes."""
        self.width, self.height = width, height
        self._read, self._kinds = read, kinds
        self._offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        order = np.argsort(seconds)
        self.times = seconds[order]
        # A repeat reads as the frame that it repeats: the codec's noise must not pass for motion.
        originals = np.maximum.accumulate(np.where(repeats[order], 0, np.arange(len(order))))
        self._packet_of_frame = order[originals]

    @classmethod
    def in_memory(cls, packets: Iterable[Packet]) -> Self:
        seconds, kinds, repeats, data, widths, heights = zip(*packets, strict=True)
        joined = b"".join(data)
        return cls(
            widths[0],
            heights[0],
            seconds=np.array(seconds, np.float64),
            sizes=np.array(list(map(len, data)), np.uint32),
            kinds=np.array(kinds, np.uint8),
            repeats=np.array(repeats, np.uint8),
            read=lambda start, stop: joined[start:stop],
        )

    @classmethod
    def of(cls, frames: Iterable[TimedFrame]) -> Self:
        return cls.in_memory(compress(frames))

    def __len__(self) -> int:
        return len(self.times)

    def frames_at(self, indices: Indices) -> Iterator[av.VideoFrame]:
        """The frames at `indices`, which must not decrease, decoded one at a time."""
        wanted = self._packet_of_frame[indices]
        decoded = self._decode(self._needed_for(wanted))
        for position, repeats in groupby(wanted.tolist()):
            image = next(each for each in decoded if each.pts == position)
            yield from (image for _ in repeats)

    def _needed_for(self, wanted: Indices) -> Indices:
        """The wanted packets and those that they are predicted from."""
        references = np.flatnonzero(self._kinds != Kind.BETWEEN)
        keys = np.flatnonzero(self._kinds[references] == Kind.KEY)
        last = references.searchsorted(wanted, "right") - 1
        # A B-frame needs the two references before it, which a key frame may separate.
        first = keys[keys.searchsorted(last - (self._kinds[wanted] == Kind.BETWEEN), "right") - 1]
        spans = np.bincount(first, minlength=len(references) + 1)
        spans -= np.bincount(last + 1, minlength=len(spans))
        return np.union1d(references[spans.cumsum()[:-1] > 0], wanted)

    def _decode(self, positions: Indices) -> Iterator[av.VideoFrame]:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(_CODEC, "r"))
        decoder.thread_count = 1
        # One read for each run of neighbouring packets.
        for segment in np.split(positions, np.flatnonzero(np.diff(positions) > _KEY_INTERVAL) + 1):
            starts, stops = self._offsets[segment].tolist(), self._offsets[segment + 1].tolist()
            data = self._read(starts[0], stops[-1])
            for position, start, stop in zip(segment.tolist(), starts, stops, strict=True):
                packet = av.Packet(stop - start)  # owns the padding that decoders read into
                packet.update(data[start - starts[0] : stop - starts[0]])
                packet.pts = position
                yield from decoder.decode(packet)
        yield from decoder.decode(None)


def read_rgb(video: Video, indices: Indices) -> NDArray[np.uint8]:
    """The frames at `indices`, which may repeat and come in any order, as (T, H, W, 3)."""
    distinct, rows = np.unique(indices, return_inverse=True)
    images = [frame.to_ndarray(format="rgb24") for frame in video.frames_at(distinct)]
    return np.array(images, np.uint8)[rows]
