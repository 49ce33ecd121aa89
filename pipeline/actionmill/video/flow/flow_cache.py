"""Flow from cached frames, as frames that the cache's codec can hold.

A field is one YUV 4:2:2 frame: x fills the luma plane, and the left and right half of y fill
the two chroma planes. Code 128 is exactly no motion.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FlowCache
from actionmill.video import sampling
from actionmill.video.convert import plane_arrays
from actionmill.video.flow.methods import Flow, Pixels, flow_fields
from actionmill.video.packets import FLOW_CODEC, Video
from actionmill.video.sizes import even
from actionmill.video.timing import TimedFrame

BOUND = 20  # pixels; as in TSN, larger motion is clipped
ZERO = 128
PIXELS_PER_CODE = BOUND / 127

_TO_FULL_RANGE = np.rint(np.interp(np.arange(256), [16, 235], [0, 255])).astype(np.uint8)


class Pair(NamedTuple):
    seconds: float
    first: int
    second: int
    scale: float  # from the time between the two frames to the time that the field stands for


def pairs_for(times: sampling.Times, cache: FlowCache, start: float = 0) -> list[Pair]:
    """The pairs of frames whose flow a model needs.

    In a window that begins at `start` seconds, they keep in step with those of the whole video.
    """
    if cache.step is None:
        frames = sampling.spread(times, cache.fields + 1).tolist()
        return [Pair(place, frames[place], frames[place + 1], 1) for place in range(cache.fields)]
    phase = max(0, math.ceil(start / cache.step - 1e-6) * cache.step - start)
    steps = np.arange(max(1, int((times[-1] - phase) / cache.step + 1e-6)))
    if len(steps) > cache.max_fields:  # whole stacks, spread over the video
        starts = sampling.evenly(len(steps) - cache.fields, cache.max_fields // cache.fields)
        steps = np.add.outer(starts.astype(int), np.arange(cache.fields)).ravel()
    moments = phase + cache.step * steps.astype(np.float64)
    first = sampling.shown_at(times, moments)
    nearest = np.rint(np.interp(times[first] + cache.step, times, np.arange(len(times))))
    second = np.maximum(nearest.astype(int), first + 1).clip(max=len(times) - 1)
    scale = cache.step / (times[second] - times[first]).clip(1e-3)
    columns = moments, first, second, scale
    return list(map(Pair, *(column.tolist() for column in columns)))


def grey(image: av.VideoFrame, size: tuple[int, int]) -> Pixels:
    luma = plane_arrays(image)[0]
    if size != (image.width, image.height):
        halves = size[0] * 2 < image.width  # beyond that, bilinear sampling skips pixels
        luma = cv2.resize(luma, size, interpolation=cv2.INTER_AREA if halves else cv2.INTER_LINEAR)  # type: ignore[assignment]
    return np.asarray(cv2.LUT(luma, _TO_FULL_RANGE), np.uint8)


def field_size(video: Video, cache: FlowCache) -> tuple[int, int]:
    if cache.square:
        return cache.side, cache.side
    scale = min(1, cache.side / min(video.width, video.height))
    return even(video.width * scale), even(video.height * scale)


def grey_pairs(
    video: Video, cache: FlowCache, only: list[Pair] | None = None
) -> Iterator[tuple[Pair, Pixels, Pixels]]:
    """Each pair with its two frames, of which none is decoded twice or held for long."""
    size, pairs = field_size(video, cache), only or pairs_for(video.times, cache)
    needed = np.unique([pair[1:3] for pair in pairs])
    upcoming = zip(needed.tolist(), video.frames_at(needed), strict=True)
    held: dict[int, Pixels] = {}
    for pair in pairs:
        held = {index: frame for index, frame in held.items() if index >= pair.first}
        while pair.second not in held:
            index, image = next(upcoming)
            held[index] = grey(image, size)
        yield pair, held[pair.first], held[pair.second]


def flow_frames(
    video: Video,
    cache: FlowCache,
    only: list[Pair] | None = None,
    map_pairs: Callable[..., Iterator[TimedFrame]] = map,
) -> Iterator[TimedFrame]:
    """`map_pairs` may be a thread pool's `map`."""

    def frame_of(greys: tuple[Pair, Pixels, Pixels]) -> TimedFrame:
        pair, *frames = greys
        (field,) = flow_fields(frames, cache.method)
        return TimedFrame(pair.seconds, to_frame(field, pair.scale))

    return map_pairs(frame_of, grey_pairs(video, cache, only))


def to_frame(field: Flow, scale: float = 1) -> av.VideoFrame:
    gain = scale / PIXELS_PER_CODE
    # One pass that scales, rounds and saturates.
    x, y = cv2.split(cv2.addWeighted(field, gain, field, 0, ZERO, dtype=cv2.CV_8U))
    image = av.VideoFrame(x.shape[1], x.shape[0], FLOW_CODEC.pixels)
    for plane, codes in zip(plane_arrays(image), [x, *np.hsplit(y, 2)], strict=True):
        plane[:] = codes
    return image


def codes_of(image: av.VideoFrame) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """x and y as (H, W) codes."""
    x, *halves = plane_arrays(image)
    return x, np.hstack(halves)
