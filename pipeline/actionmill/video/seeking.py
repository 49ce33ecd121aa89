"""Single frames of a long file, found through its index."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.video.container import delay_of, header_facts, opened
from actionmill.video.decode import SEEK_FROM_SECONDS, WITH_TIMES, converter_for, frames_from
from actionmill.video.timing import GAP_SECONDS, TimedFrame, at_most


def frame_times(path: Path, caps: FrameSettings) -> NDArray[np.float64] | None:
    """When the frames of `frames_to_cache` are shown, without decoding them.

    None unless the file is whole, has no gaps, and keeps an index with each frame's time.
    """
    with opened(path, threads=1) as (container, stream):
        if not container.format.name.startswith(WITH_TIMES) or not stream.time_base:
            return None
        if delay_of(container, stream):
            return None
        stamps, tick = [], float(stream.time_base)
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                if packet.is_corrupt or (packet.size and packet.pts is None):
                    return None
                if packet.pts is not None and not packet.is_discard:
                    stamps.append(packet.pts)
        declared = header_facts(container, stream).seconds
    times = tick * (np.unique(stamps) - min(stamps, default=0))
    if not len(times) == len(stamps) > 0 or times[-1] < 0.9 * declared:
        return None
    if np.diff(times).max(initial=0) > GAP_SECONDS:
        return None
    return np.array(
        [seconds for seconds, _ in at_most(caps.max_fps, zip(times, times, strict=True))]
    )


def frames_at(path: Path, caps: FrameSettings, times: NDArray[np.float64]) -> Iterator[TimedFrame]:
    """The frames at some of `frame_times`, with a seek across each long gap."""
    convert = None
    for segment in np.split(times, np.flatnonzero(np.diff(times) > SEEK_FROM_SECONDS) + 1):
        with opened(path, threads=0) as (container, stream):
            convert = convert or converter_for(stream, caps)
            frames = frames_from(path, container, stream, segment[0])
            frame = next(frames)
            for seconds in segment.tolist():
                while frame.seconds + 1e-6 < seconds and (following := next(frames, None)):
                    frame = following
                yield TimedFrame(seconds, convert(frame.image))
