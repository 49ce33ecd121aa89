"""Single frames of a long file, found through its index."""

from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from actionmill.config.settings import FrameSettings
from actionmill.video.container import UnreadableVideo, opened
from actionmill.video.decode import converter_for
from actionmill.video.frame_index import FrameIndex, decode_packet
from actionmill.video.sampling import Indices
from actionmill.video.timing import TimedFrame


def frames_at(
    path: Path, caps: FrameSettings, index: FrameIndex, rows: Indices
) -> Iterator[TimedFrame]:
    """The frames at rising `rows` of the index. It seeks wherever a key frame lies between two."""
    stamps, starts = index.stamps[rows], np.union1d(index.key_stamps, index.stamps[:1])
    keys = starts[starts.searchsorted(stamps, "right") - 1]
    runs = np.split(np.arange(len(rows)), np.flatnonzero(keys[1:] > stamps[:-1]) + 1)
    with opened(path, threads=0) as (container, stream):
        convert = converter_for(stream, caps)
        for run in runs:
            wanted = set(stamps[run].tolist())
            # A seek that lands late, as some files' indexes make it, is repeated from the start.
            for start in keys[run[0]], starts[0]:
                images = _images_from(container, stream, int(start), wanted)
                if (image := next(images, None)) and (image.pts or 0) <= min(wanted):
                    break
            if image is None:
                raise UnreadableVideo(path, "no frame of it decodes")
            for place in run:
                while (image.pts or 0) < stamps[place] and (following := next(images, None)):
                    image = following
                yield TimedFrame(float(index.times[rows[place]]), convert(image))


def _images_from(
    container: InputContainer, stream: VideoStream, stamp: int, wanted: Container[int]
) -> Iterator[av.VideoFrame]:
    container.seek(stamp, stream=stream)
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):  # as a player does, go on after a bad packet
            yield from decode_packet(stream, packet, wanted)
