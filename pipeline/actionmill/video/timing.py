"""When each decoded frame is shown, whatever is wrong with its file's timestamps."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import av

Timed = TypeVar("Timed", bound=tuple[float, object])  # seconds, and what is shown then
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
) -> Iterator[TimedFrame]:
    """Gives each frame a time. One whose timestamp is missing or goes back follows by `step`.

    Time counts from the first frame or, after a seek, from the timestamp `origin`. A live
    source's frames are given at once, without waiting to see whether their stamps are in order.
    """
    seconds, previous = -step, None
    for stamp, image in _with_sorted_stamps(images, 0 if is_live else _REORDER_DEPTH):
        if origin is not None and stamp is not None:
            seconds, origin = (stamp - origin) * tick - step, None
        known = stamp is not None and previous is not None and stamp > previous
        seconds += (stamp - previous) * tick if known else step  # type: ignore[operator]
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


def at_most(fps: int, frames: Iterable[Timed]) -> Iterator[Timed]:
    # The slack keeps every frame of a video at the cap whose timestamps jitter.
    step, slack, due = 1 / fps, 0.25 / fps, 0.0
    for frame in frames:
        if frame[0] >= due - slack:
            due = max(due, frame[0] - slack) + step
            yield frame
