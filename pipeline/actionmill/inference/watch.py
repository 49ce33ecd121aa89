"""Runs a model on a live source: keeps up with it, and reconnects when it drops."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from actionmill.errors import InputError
from actionmill.inference.model import Threshold, TrainedModel
from actionmill.inference.timeline import Change
from actionmill.video.decode import frames_to_cache
from actionmill.video.live import Dropped, LiveSource
from actionmill.video.timing import TimedFrame

Say = Callable[[str], None]

_MOST_FRAMES_WAITING = 300
_SECONDS_BEHIND = 2  # from here on, windows are skipped
_SECONDS_BETWEEN_TRIES, _SECONDS_BETWEEN_NOTICES = 2, 60


def watch(model: TrainedModel, address: str, threshold: Threshold, say: Say) -> Iterator[Change]:
    """Yields each start and end of an event, in seconds from the first frame."""
    if Path(address).is_file():
        stream = model.stream(1, threshold=threshold)
        for frame in frames_to_cache(Path(address), model.caps, threads=0):
            yield from stream.push_converted(frame)
        yield from stream.close()
        return
    source, began, is_down = LiveSource(address), None, False
    while True:
        stream, offset, dropped = model.stream(1, threshold=threshold), None, None
        try:
            for frame, is_behind in _with_lag(source.frames(model.caps), say):
                if offset is None:
                    began = began or time.monotonic()
                    offset, is_down = round(time.monotonic() - began, 3) if is_down else 0, False
                    say(f"Watching {source}.")
                yield from _later(stream.push_converted(frame, skip=is_behind), offset)
        except Dropped as error:
            dropped = error
        except KeyboardInterrupt:
            pass
        yield from _later(stream.close(), offset or 0)
        if not dropped:
            return
        if not (began and source.may_return):
            raise InputError(
                f"{dropped}. Give a camera's number, a URL, a video file, or - for a pipe."
            )
        if not is_down:
            say(f"{dropped}. Trying to reconnect.")
        is_down = True
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _later(changes: list[Change], seconds: float) -> list[Change]:
    return [
        c._replace(start=round(c.start + seconds, 3), end=round(c.end + seconds, 3))
        for c in changes
    ]


def _with_lag(frames: Iterator[TimedFrame], say: Say) -> Iterator[tuple[TimedFrame, bool]]:
    """Decodes in another thread, and tells of each frame whether the model is late for it."""
    waiting: queue.Queue[tuple[float, TimedFrame] | Exception | None] = queue.Queue(
        _MOST_FRAMES_WAITING
    )

    def decode() -> None:
        try:
            for frame in frames:
                waiting.put((time.monotonic(), frame))
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=decode, daemon=True).start()
    began = next_notice = 0.0
    while item := waiting.get():
        if isinstance(item, Exception):
            raise item
        (arrived, frame), now = item, time.monotonic()
        began = began or arrived
        # Frames also wait if they come faster than in real time, and then nothing is lost.
        is_behind = min(now - arrived, now - began - frame.seconds) > _SECONDS_BEHIND
        if is_behind and now >= next_notice:
            say("Falling behind the stream, so some windows are skipped. More cores would help.")
            next_notice = now + _SECONDS_BETWEEN_NOTICES
        yield frame, is_behind
