"""Writes a video beside its optical flow, for people to watch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from actionmill.config.settings import FlowMethod, FrameSettings
from actionmill.runtime.threads import usable_cores
from actionmill.storage.mp4 import at_constant_rate, write_mp4
from actionmill.video.decode import frames_to_cache
from actionmill.video.flow.colours import colour_coded
from actionmill.video.flow.flow_cache import grey
from actionmill.video.flow.methods import Pixels, flow_fields
from actionmill.video.timing import TimedFrame

_PAIRS_PER_CORE = 8  # held at once
_CAPS = FrameSettings()
_FULL_COLOUR_SPEED = 0.75  # short sides per second


def write_flow_video(video: Path, output: Path, method: FlowMethod) -> None:
    """Writes the video with its flow beside it, in constant memory."""
    write_mp4(output, at_constant_rate(_side_by_side(video, method), _CAPS.max_fps), _CAPS.max_fps)


def _side_by_side(video: Path, method: FlowMethod) -> Iterator[tuple[float, Pixels]]:
    frames = frames_to_cache(video, _CAPS, threads=0)
    first = next(frames)
    size = first.image.width, first.image.height
    second = next(frames, first._replace(seconds=1 / _CAPS.max_fps))

    def coloured(pair: tuple[TimedFrame, TimedFrame]) -> Pixels:
        (field,) = flow_fields((grey(frame.image, size) for frame in pair), method)
        seconds = pair[1].seconds - pair[0].seconds
        return colour_coded(field, _FULL_COLOUR_SPEED * min(size) * seconds)

    pairs, cores = pairwise(chain([first, second], frames)), usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        while batch := list(islice(pairs, _PAIRS_PER_CORE * cores)):
            for (before, after), colours in zip(batch, pool.map(coloured, batch), strict=True):
                rgb = np.hstack([before.image.to_ndarray(format="rgb24"), colours], dtype=np.uint8)
                yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
                yield after.seconds, np.asarray(yuv, np.uint8)
