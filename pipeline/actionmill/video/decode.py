"""Decodes a video file as a player shows it: upright, with square pixels, in real time."""

import os
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
import psutil
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.video.container import (
    MAX_HOURS,
    Facts,
    UnreadableVideo,
    clock_may_jump,
    delay_of,
    facts_of,
    header_facts,
    opened,
    packet_times,
)
from actionmill.video.convert import Converter
from actionmill.video.frame_folders import frame_files
from actionmill.video.frame_index import WITH_TIMES, can_skip_frames, decode_packet, index_frames
from actionmill.video.timing import TimedFrame, at_most, between, held_through_gaps, timed

_SEEK_FROM_SECONDS = 5
_WITH_INDEX = (*WITH_TIMES, "avi")  # in other formats a seek may land late
_SEEK_MARGIN_SECONDS = 5
_THINNED_FROM = 1.5  # times the cap on the frame rate; then skipping frames pays


def read_video(path: str | os.PathLike[str]) -> NDArray[np.uint8]:
    """Every frame of a video as uint8 RGB (T, H, W, 3), upright and with square pixels."""
    seconds, fps, width, height = facts_of(Path(path))
    if (needed := seconds * fps * width * height * 3) > psutil.virtual_memory().total:
        raise InputError(
            f"The frames of {path} take {needed / 1e9:.0f} GB, more than this machine's memory. "
            "Cut the video, or scale it down."
        )
    frames = _decode(Path(path), caps=None, threads=0)
    first = next(frames).image.to_ndarray()
    # One growing buffer: stacking a list of frames would need the memory twice.
    pixels = bytearray(first.tobytes())
    for frame in frames:
        pixels += np.ascontiguousarray(frame.image.to_ndarray()).data
    return np.frombuffer(pixels, np.uint8).reshape(-1, *first.shape)


def frames_to_cache(
    path: Path,
    caps: FrameSettings,
    *,
    start: float | None = None,
    end: float | None = None,
    threads: int = 1,
    fps: float | None = None,
    keep_bt709: bool = False,
) -> Iterator[TimedFrame]:
    """The frames from `start` to `end` seconds as BT.601 YUV 4:2:0, within the caps.

    `path` may be a folder of numbered images, which follow each other at `fps`.
    """
    origin, span = None, (start or 0, end or np.inf)
    if fps and path.is_dir():
        frames = _decode_folder(path, caps, fps, *span)
    else:
        frames = _decode(path, caps, threads, *span, keep_bt709=keep_bt709)
    for seconds, image in frames:
        origin = seconds if origin is None else origin
        yield TimedFrame(seconds - origin, image)
    if origin is None:
        raise UnreadableVideo(path, f"it has no frame from {start or 0:g} s to {end or 'its end'}")


def verify(path: Path, fps: float | None = None) -> Facts:
    """Decodes a video's first frame and its last seconds, where nearly all damage shows."""
    facts = facts_of(path, fps)
    if path.is_file():
        with opened(path, threads=1) as (container, stream):
            deque(_frames_from(path, container, stream, facts.seconds - 1), maxlen=0)
    return facts


def _decode(
    path: Path,
    caps: FrameSettings | None,
    threads: int,
    start: float = 0,
    end: float = np.inf,
    *,
    keep_bt709: bool = False,
) -> Iterator[TimedFrame]:
    with opened(path, threads) as (container, stream):
        convert = converter_for(stream, caps, keep_bt709=keep_bt709)
        is_thinned = caps and header_facts(container, stream).fps > _THINNED_FROM * caps.max_fps
        may_skip = is_thinned and (start, end) == (0, np.inf) and can_skip_frames(stream)
        if caps and may_skip and (index := index_frames(path, caps)):
            frames = _checked_frames(path, container, stream, wanted=set(index.stamps.tolist()))
        else:
            frames = _frames_from(path, container, stream, start)
        if caps:
            shown = held_through_gaps(frames, float(stream.time_base or 0), start)
            frames = at_most(caps.max_fps, between(start, end, shown))
        for seconds, image in frames:
            yield TimedFrame(seconds, convert(image))


def _decode_folder(
    folder: Path, caps: FrameSettings, fps: float, start: float, end: float
) -> Iterator[TimedFrame]:
    files = ((number / fps, file) for number, file in enumerate(frame_files(folder)))
    convert = Converter(1, caps)
    for seconds, file in at_most(caps.max_fps, between(start, end, files)):
        with opened(file, threads=1) as (container, stream):
            for image in islice(container.decode(stream), 1):
                yield TimedFrame(seconds, convert(image))


def converter_for(
    stream: VideoStream, caps: FrameSettings | None, *, keep_bt709: bool = False
) -> Converter:
    return Converter(float(stream.sample_aspect_ratio or 1), caps, keep_bt709=keep_bt709)


def _frames_from(
    path: Path, container: InputContainer, stream: VideoStream, start: float
) -> Iterator[TimedFrame]:
    """Frames from `start` seconds at the latest: from the key frame before, if a seek finds it."""
    frames = _checked_frames(path, container, stream)
    delay = delay_of(container, stream)
    if (
        start < delay + _SEEK_FROM_SECONDS
        or not stream.time_base
        or (clock_may_jump(container) and packet_times(path).has_jumps)
    ):
        yield from frames
        return
    origin = next(frames).image.pts
    margin = 0 if container.format.name.startswith(_WITH_INDEX) else _SEEK_MARGIN_SECONDS
    first = None
    if origin is not None:
        with suppress(av.FFmpegError, UnreadableVideo):
            container.seek(origin + int((start - delay - margin) / stream.time_base), stream=stream)
            frames = _checked_frames(path, container, stream, origin)
            first = next(frames)
    if first and first.image.pts is not None and first.seconds <= start:
        yield from chain([first], frames)
    else:
        with opened(path, stream.codec_context.thread_count) as anew:
            yield from _checked_frames(path, *anew)


def _checked_frames(
    path: Path,
    container: InputContainer,
    stream: VideoStream,
    origin: int | None = None,
    wanted: Container[int] | None = None,
) -> Iterator[TimedFrame]:
    """All frames that decode, then an error if they fall well short of what the file declares.

    Frames whose timestamps are not `wanted` may be missing.
    """
    damaged = False

    def images() -> Iterator[av.VideoFrame]:
        nonlocal damaged
        for packet in container.demux(stream):
            damaged |= packet.is_corrupt
            try:
                yield from decode_packet(stream, packet, wanted)
            except av.FFmpegError:  # as a player does, go on after a bad packet
                damaged = True

    step = 1 / header_facts(container, stream).fps
    last, delay, may_jump = None, delay_of(container, stream), clock_may_jump(container)
    for last in timed(images(), float(stream.time_base or 0), step, origin, may_jump=may_jump):
        if last.seconds > 3600 * MAX_HOURS:
            raise UnreadableVideo(path, f"it is longer than the limit of {MAX_HOURS} hours")
        yield TimedFrame(delay + last.seconds, last.image)
    if last is None:
        raise UnreadableVideo(path, "no frame of it decodes")
    found = last.seconds + max(step, last.image.duration * float(stream.time_base or 0))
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
