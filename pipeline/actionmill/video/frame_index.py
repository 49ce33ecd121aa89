"""Which frames a file holds and where its key frames are, found without decoding."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.video.container import delay_of, header_facts, opened
from actionmill.video.sampling import Times
from actionmill.video.timing import GAP_SECONDS, at_most

WITH_TIMES = ("mov", "matroska")


class FrameIndex(NamedTuple):
    times: Times  # of the frames that `frames_to_cache` gives
    stamps: NDArray[np.int64]  # the same, as the file's timestamps
    key_stamps: NDArray[np.int64]


def index_frames(path: Path, caps: FrameSettings) -> FrameIndex | None:
    """None unless the file is whole, has no gaps, and keeps an index with each frame's time."""
    with opened(path, threads=1) as (container, stream):
        if not container.format.name.startswith(WITH_TIMES) or not stream.time_base:
            return None
        if delay_of(container, stream):
            return None
        shown, keys, tick = [], [], float(stream.time_base)
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                if packet.is_corrupt or (packet.size and packet.pts is None):
                    return None
                if packet.pts is not None:
                    shown += [packet.pts] * (not packet.is_discard)
                    keys += [packet.pts] * packet.is_keyframe
        declared = header_facts(container, stream).seconds
    stamps = np.unique(shown)
    times = tick * (stamps - min(shown, default=0))
    if not len(times) == len(shown) > 0 or times[-1] < 0.9 * declared:
        return None
    if np.diff(times).max(initial=0) > GAP_SECONDS:
        return None
    kept = [row for _, row in at_most(caps.max_fps, zip(times, range(len(times)), strict=True))]
    return FrameIndex(times[kept], stamps[kept], np.unique(keys))


def can_skip_frames(stream: VideoStream) -> bool:
    """In HEVC, a frame that is marked as no reference may still be one for a higher layer."""
    return stream.codec_context.name == "h264" and stream.codec_context.has_b_frames


def decode_packet(
    stream: VideoStream, packet: "av.Packet[VideoStream]", wanted: Container[int] | None
) -> list[av.VideoFrame]:
    """Skips a frame whose timestamp is not `wanted`, if no other frame is predicted from it."""
    if wanted is not None and can_skip_frames(stream):
        stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
    return stream.decode(packet)
