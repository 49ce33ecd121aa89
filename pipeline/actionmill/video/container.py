"""Opens a video file, and finds its length and frame rate without decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from actionmill.errors import InputError
from actionmill.video.frame_folders import frame_files
from actionmill.video.sampling import Times, duration
from actionmill.video.timing import LONGEST_STEP_SECONDS

MAX_SIDE, MAX_HOURS = 8192, 24

_HIGHEST_LIKELY_FPS = 240  # WMV and WebM files often give their clock's rate, 1,000, instead
_LEAST_DELAY_SECONDS = 0.1  # audio encoders shift the start by less than this
_NOT_VIDEO_FORMATS = ("image2", "_pipe", "tty", "hls", "dash", "concat", "bin", "adf", "idf")


class UnreadableVideo(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read: {reason}. Replace or remove it.")
        self.reason = reason


class Facts(NamedTuple):
    """A video's length on a player's clock, which a damaged file overstates, and its frames."""

    seconds: float
    fps: float
    width: int
    height: int


class PacketTimes(NamedTuple):
    times: Times  # of the frames, on a player's clock
    has_jumps: bool  # whether the file's own clock leaps


def facts_of(path: Path, fps: float | None = None) -> Facts:
    """From the header, or from the packets where it is known to mislead. `fps` is a folder's."""
    if fps and path.is_dir() and (files := frame_files(path)):
        return facts_of(files[0])._replace(seconds=len(files) / fps, fps=fps)
    with opened(path, threads=1) as (container, stream):
        facts = header_facts(container, stream)
        if facts.seconds and facts.fps <= _HIGHEST_LIKELY_FPS and not clock_may_jump(container):
            own_delay = delay_of(container, stream) if stream.duration else 0
            return facts._replace(seconds=facts.seconds + own_delay)
    times = packet_times(path).times
    if len(times) < 2:
        return facts
    return facts._replace(seconds=duration(times), fps=(len(times) - 1) / float(np.ptp(times)))


def is_video(path: Path) -> bool:
    """Whether FFmpeg finds moving pictures in a file. It would also show text and still images."""
    with suppress(UnreadableVideo), opened(path, threads=1) as (container, stream):
        name, frames = container.format.name, container.decode(stream)
        is_other = name.endswith(_NOT_VIDEO_FORMATS) and name != "jpeg_pipe"
        return not is_other and all(next(frames, None) for _ in range(2))
    return False


def packet_times(path: Path) -> PacketTimes:
    """Reads through the whole file, once for all the segments that are cut from it."""
    stat = path.stat()
    return _packet_times(path, (stat.st_size, stat.st_ctime_ns))


@lru_cache(maxsize=8)
def _packet_times(path: Path, _version: object) -> PacketTimes:
    stamps = []
    with opened(path, threads=1) as (container, stream):
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                if packet.size and not packet.is_discard:
                    stamps.append(np.nan if packet.pts is None else packet.pts)
        times = float(stream.time_base or 0) * np.array(stamps, np.float64)
        step, delay = 1 / header_facts(container, stream).fps, delay_of(container, stream)
        may_jump = clock_may_jump(container)
    known = times[~np.isnan(times)]
    steps = np.diff(known)
    jumps = ((steps > LONGEST_STEP_SECONDS) | (steps < -1)) & may_jump
    if len(known) < len(times) or np.ptp(known if len(known) else [0]) == 0:
        return PacketTimes(delay + step * np.arange(len(times)), bool(jumps.any()))
    known = np.sort(np.r_[0, np.cumsum(np.where(jumps, step, steps))])
    return PacketTimes(delay + known - known[0], bool(jumps.any()))


def clock_may_jump(container: InputContainer) -> bool:
    """Broadcast formats, such as MPEG-TS, may restart their clock, and players go straight on."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def delay_of(container: InputContainer, stream: VideoStream) -> float:
    """Seconds from the start of a player's clock, which may be the sound's, to the first frame."""
    if stream.start_time is None or container.start_time is None or len(container.streams) == 1:
        return 0
    delay = stream.start_time * float(stream.time_base or 0) - container.start_time / av.time_base
    is_a_jump = clock_may_jump(container) and delay > LONGEST_STEP_SECONDS
    return delay if delay > _LEAST_DELAY_SECONDS and not is_a_jump else 0


@contextmanager
def opened(path: Path, threads: int) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        if path.is_dir():
            raise UnreadableVideo(path, "it is a folder; give the frame rate of its images as fps")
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
            facts = header_facts(container, stream)
            if max(facts.width, facts.height) > MAX_SIDE:
                raise UnreadableVideo(path, f"a side is over the limit of {MAX_SIDE} pixels")
            if facts.seconds > 3600 * MAX_HOURS and not clock_may_jump(container):
                raise UnreadableVideo(path, f"it is longer than the limit of {MAX_HOURS} hours")
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        reason = (error.strerror or "unknown error").replace(
            "Invalid data found when processing input", "it is damaged or is not a video"
        )
        raise UnreadableVideo(path, reason) from None


def header_facts(container: InputContainer, stream: VideoStream) -> Facts:
    seconds = (stream.duration or 0) * float(stream.time_base or 0)
    return Facts(
        seconds or (container.duration or 0) / av.time_base,
        float(stream.guessed_rate or stream.average_rate or 25),
        stream.codec_context.width,
        stream.codec_context.height,
    )
