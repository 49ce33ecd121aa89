"""Works on several videos at once. An unreadable one does not stop the others."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from actionmill.runtime.threads import limit_this_thread, usable_cores
from actionmill.video.container import UnreadableVideo

S = TypeVar("S")
T = TypeVar("T")

_MOST_WORKERS = 4  # each holds a video and its activations


def attempt(work: Callable[[S], T], video: S) -> T | UnreadableVideo:
    try:
        return work(video)
    except UnreadableVideo as error:
        return error


def side_by_side(
    work: Callable[[S], T], videos: Iterable[S], *, uses_torch: bool
) -> Iterator[T | UnreadableVideo]:
    """Yields in order, and works a few videos ahead."""
    videos = iter(videos)
    first = list(islice(videos, 2))
    if len(first) < 2:
        yield from (attempt(work, video) for video in first)
        return
    count = min(usable_cores(), _MOST_WORKERS) if uses_torch else 2
    share = max(1, usable_cores() // count)
    pool = ThreadPoolExecutor(
        count, initializer=partial(limit_this_thread, share) if uses_torch else None
    )
    try:
        running: deque[Future[T | UnreadableVideo]] = deque()
        for video in chain(first, videos):
            running.append(pool.submit(attempt, work, video))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
