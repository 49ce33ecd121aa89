"""Decodes a video file as a player shows it: upright, with square pixels, in real time."""

import heapq
import os
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from actionmill.errors import InputError
from actionmill.settings import FrameSettings
from actionmill.video.convert import Converter

_REORDER_DEPTH = 2


class UnreadableVideo(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}. Replace or remove it.")
        self.reason = reason


class TimedFrame(NamedTuple):
    seconds: float  # from the first frame; strictly increasing
    picture: av.VideoFrame


def read_video(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """Every frame of a video as uint8 RGB (T, H, W, 3), upright and with square pixels."""
    frames = _decode(Path(path), caps=None, threads=0)
    first = next(frames).picture.to_ndarray()
    # One growing buffer: stacking a list of frames would need the memory twice.
    pixels = bytearray(first.tobytes())
    for frame in frames:
        pixels += np.ascontiguousarray(frame.picture.to_ndarray()).data
    return np.frombuffer(pixels, np.uint8).reshape(-1, *first.shape)


def frames_to_cache(
    path: Path, caps: FrameSettings, *, start: float | None = None, end: float | None = None
) -> Iterator[TimedFrame]:
    """The frames from `start` to `end` seconds as BT.601 YUV 4:2:0, within the caps."""
    origin = None
    for seconds, picture in _decode(path, caps, threads=1):
        if end is not None and seconds >= end:
            break
        if seconds >= (start or 0):
            origin = seconds if origin is None else origin
            yield TimedFrame(seconds - origin, picture)
    if origin is None:
        raise UnreadableVideo(path, f"it has no frame from {start} to {end} s")


def _decode(path: Path, caps: FrameSettings | None, threads: int) -> Iterator[TimedFrame]:
    try:
        if path.stat().st_size == 0:
            raise UnreadableVideo(path, "the file is empty")
        # A playlist must not reach the network.
        with av.open(path, options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            if (
                not isinstance(stream, VideoStream)
                or stream.disposition & Disposition.attached_pic
                or stream.codec_context is None
            ):
                raise UnreadableVideo(path, "it has no video stream that FFmpeg can decode")
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
            frames = _checked_frames(path, container, stream)
            convert = Converter(stream.sample_aspect_ratio or Fraction(1), caps)
            for seconds, picture in _at_most(caps.max_fps, frames) if caps else frames:
                yield TimedFrame(seconds, convert(picture))
    except (av.FFmpegError, OSError) as error:
        reason = (error.strerror or "unknown error").replace(
            "Invalid data found when processing input", "it is damaged or is not a video"
        )
        raise UnreadableVideo(path, reason) from None


def _checked_frames(
    path: Path, container: InputContainer, stream: VideoStream
) -> Iterator[TimedFrame]:
    """All frames that decode, then an error if they fall well short of what the file declares."""
    damaged = False

    def pictures() -> Iterator[av.VideoFrame]:
        nonlocal damaged
        for packet in container.demux(stream):
            damaged |= packet.is_corrupt
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:  # as a player does, go on after a bad packet
                damaged = True

    step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    last = None
    for last in _timed(pictures(), float(stream.time_base or 0), step):
        yield last
    if last is None:
        raise UnreadableVideo(path, "no frame of it decodes")
    found = last.seconds + max(step, last.picture.duration * float(stream.time_base or 0))
    declared = _declared_seconds(container, stream, damaged)
    if found < 0.9 * declared - 3 * step:
        raise UnreadableVideo(path, f"it is cut short: {found:.1f} of {declared:.1f} s decode")


def _declared_seconds(container: InputContainer, stream: VideoStream, damaged: bool) -> float:
    """The stream's length by its header, or 0 where the header proves nothing."""
    tick = float(stream.time_base or 0)
    if container.format.name == "avi":
        # Intact HMDB51 files overstate their length, some by a third.
        return stream.frames * tick if damaged else 0
    if container.format.name.startswith("mov"):
        return (stream.duration or 0) * tick
    end = stream.metadata.get("DURATION", "").split(":")  # Matroska's tag, as H:MM:SS.sss
    try:
        hours, minutes, seconds = map(float, end)
    except ValueError:
        return 0
    # A tag that outlived a trim is longer than the file itself.
    whole_file = (container.duration or 0) / av.time_base
    return min(3600 * hours + 60 * minutes + seconds, whole_file) - (stream.start_time or 0) * tick


def _timed(pictures: Iterable[av.VideoFrame], tick: float, step: float) -> Iterator[TimedFrame]:
    """Gives each picture a time. One whose timestamp is missing or goes back follows by `step`."""
    seconds, previous = -step, None
    for stamp, picture in _with_sorted_stamps(pictures):
        known = stamp is not None and previous is not None and stamp > previous
        seconds += (stamp - previous) * tick if known else step  # type: ignore[operator]
        previous = stamp
        yield TimedFrame(seconds, picture)


def _with_sorted_stamps(
    pictures: Iterable[av.VideoFrame],
) -> Iterator[tuple[int | None, av.VideoFrame]]:
    """AVI files with B-frames decode in the right order, but with neighbouring stamps swapped."""
    stamps: list[int] = []
    waiting: deque[av.VideoFrame] = deque()

    def oldest() -> tuple[int | None, av.VideoFrame]:
        picture = waiting.popleft()
        return None if picture.pts is None else heapq.heappop(stamps), picture

    for picture in pictures:
        waiting.append(picture)
        if picture.pts is not None:
            heapq.heappush(stamps, picture.pts)
        if len(waiting) > _REORDER_DEPTH:
            yield oldest()
    while waiting:
        yield oldest()


def _at_most(fps: int, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    # The slack keeps every frame of a video at the cap whose timestamps jitter.
    step, slack, due = 1 / fps, 0.25 / fps, 0.0
    for frame in frames:
        if frame.seconds >= due - slack:
            due = max(due, frame.seconds - slack) + step
            yield frame
