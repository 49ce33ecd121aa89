"""When each decoded frame is shown, whatever is wrong with its file's timestamps."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import av

Timed = TypeVar("Timed", bound=tuple[float, object])  # seconds, and what is shown then
LONGEST_STEP_SECONDS = 10  # a longer one, in a format whose clock may jump, is a jump, as in FFmpeg
GAP_SECONDS = 1.5  # a frame that is on show for longer is repeated
_REPEAT_SECONDS = 0.1
_REORDER_DEPTH = 8  # H.264 nests its B-frames


class TimedFrame(NamedTuple):
    seconds: float  # from the first frame; strictly increasing
    image: av.VideoFrame


def timed(
    images: Iterable[av.VideoFrame],
    tick: float,
    step: float,
    origin: int | None = None,
    *,
    is_live: bool = False,
    may_jump: bool = False,
) -> Iterator[TimedFrame]:
    """Gives each frame a time. One whose timestamp is missing or goes back follows by `step`.

    Time counts from the first frame or, after a seek, from the timestamp `origin`. A live
    source's frames are given at once, without waiting to see whether their stamps are in order.
    """
    seconds, previous = -step, None
    longest = LONGEST_STEP_SECONDS if may_jump else math.inf
    for stamp, image in _with_sorted_stamps(images, 0 if is_live else _REORDER_DEPTH):
        if origin is not None and stamp is not None:
            seconds, origin = (stamp - origin) * tick - step, None
        passed = 0 if stamp is None or previous is None else (stamp - previous) * tick
        seconds += passed if 0 < passed <= longest else step
        previous = stamp
        yield TimedFrame(seconds, image)


def _with_sorted_stamps(
    images: Iterable[av.VideoFrame], depth: int
) -> Iterator[tuple[int | None, av.VideoFrame]]:
    """AVI files with B-frames decode in the right order, but with neighbouring stamps swapped."""
    stamps: list[int] = []
    waiting: deque[av.VideoFrame] = deque()

    def oldest() -> tuple[int | None, av.VideoFrame]:
        image = waiting.popleft()
        return None if image.pts is None else heapq.heappop(stamps), image

    for image in images:
        waiting.append(image)
        if image.pts is not None:
            heapq.heappush(stamps, image.pts)
        if len(waiting) > depth:
            yield oldest()
    while waiting:
        yield oldest()


def held_through_gaps(
    frames: Iterable[TimedFrame], tick: float, start: float
) -> Iterator[TimedFrame]:
    """Repeats a frame that stays on show, as in a screen recording while nothing moves.

    The first frame also fills the time before it. No repeats are made before `start`.
    """

    def repeats(image: av.VideoFrame, since: float, until: float) -> Iterator[TimedFrame]:
        since = max(since, start)
        for number in range(round((until - since) / _REPEAT_SECONDS)):
            yield TimedFrame(since + number * _REPEAT_SECONDS, image)

    shown = None
    for frame in frames:
        if shown is None:
            yield from repeats(frame.image, 0, frame.seconds)
        elif frame.seconds - shown.seconds > GAP_SECONDS:
            yield from repeats(shown.image, shown.seconds + _REPEAT_SECONDS, frame.seconds)
        shown, lasts = frame, frame.image.duration * tick
        yield frame
    if shown and lasts > GAP_SECONDS:
        yield from repeats(shown.image, shown.seconds + _REPEAT_SECONDS, shown.seconds + lasts)


def between(start: float, end: float, frames: Iterable[Timed]) -> Iterator[Timed]:
    """The frames from `start` to `end` seconds or, if none begins then, the one that is on show."""
    on_show = None
    for frame in frames:
        seconds = frame[0] + 1e-6  # for a time that, summed in floating point, falls just short
        if seconds >= end:
            yield from [on_show] if on_show else []
            return
        on_show = frame if seconds < start else None
        if seconds >= start:
            yield frame


def at_most(fps: int, frames: Iterable[Timed]) -> Iterator[Timed]:
    # The slack keeps every frame of a video at the cap whose timestamps jitter.
    step, slack, due = 1 / fps, 0.25 / fps, 0.0
    for frame in frames:
        if frame[0] >= due - slack:
            due = max(due, frame[0] - slack) + step
            yield frame
