"""Draws a model's labels into a video."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actionmill.config.settings import FrameSettings
from actionmill.errors import printable
from actionmill.inference.timeline import UNKNOWN, Segment
from actionmill.inference.timeline_formats import NO_EVENT
from actionmill.storage.mp4 import at_constant_rate, write_mp4
from actionmill.video.container import facts_of
from actionmill.video.convert import BT709
from actionmill.video.decode import frames_to_cache
from actionmill.video.flow.methods import Pixels
from actionmill.video.timing import TimedFrame

_CAPS = FrameSettings.model_construct(short_side=1080, max_fps=60)
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf")
_LINES_PER_PICTURE = 16
_BLACK, _WHITE, _NO_COLOUR = 16, 235, 128


def render(video: Path, segments: Sequence[Segment], output: Path) -> None:
    fps = min(facts_of(video).fps, _CAPS.max_fps)
    frames = frames_to_cache(video, _CAPS, threads=0, keep_bt709=True)
    first = next(frames)
    images = at_constant_rate(_labelled(chain([first], frames), segments, fps), fps)
    write_mp4(output, images, fps, sound_of=video, bt709=first.image.colorspace == BT709)


def _labelled(
    frames: Iterator[TimedFrame], segments: Sequence[Segment], fps: float
) -> Iterator[tuple[float, Pixels]]:
    upcoming, until = iter(segments), -math.inf
    for frame, following in pairwise(chain(frames, [None])):
        assert frame
        height, width = frame.image.height, frame.image.width
        image = np.array(frame.image.to_ndarray(), np.uint8)  # as YUV, the encoder's own form
        while frame.seconds >= until and (segment := next(upcoming, None)):
            until, banner = segment.end, _banner(segment, height, width)
        rows, columns = banner.shape
        image[:rows, :columns] = banner
        chroma = image[height:].reshape(2, height // 2, width // 2)
        chroma[:, : (rows + 1) // 2, : (columns + 1) // 2] = _NO_COLOUR
        yield following.seconds if following else frame.seconds + 1 / fps, image


def _banner(segment: Segment, height: int, width: int) -> Pixels:
    sureness = "" if segment.label in (UNKNOWN, NO_EVENT) else f"  {segment.probability:.0%}"
    text, size = printable(segment.label) + sureness, max(10, height // _LINES_PER_PICTURE)
    font = ImageFont.truetype(_FONT, size)
    image = Image.new("L", (round(font.getlength(text)) + size, size * 8 // 5), _BLACK)
    ImageDraw.Draw(image).text((size // 2, image.height // 2), text, _WHITE, font, anchor="lm")
    image.thumbnail((width, height))
    return np.asarray(image)
