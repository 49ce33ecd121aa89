"""Draws a model's labels into a video."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actionmill.errors import printable
from actionmill.settings import FrameSettings
from actionmill.use.timeline import UNKNOWN, Stretch
from actionmill.video.decode import facts_of, frames_to_cache
from actionmill.video.flow import Pixels
from actionmill.video.mp4 import at_constant_rate, write_mp4

_CAPS = FrameSettings.model_construct(short_side=1080, max_fps=60)
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf")
_LINES_PER_PICTURE = 16


def render(video: Path, stretches: Sequence[Stretch], output: Path) -> None:
    fps = min(facts_of(video).fps, _CAPS.max_fps)
    write_mp4(output, at_constant_rate(_labelled(video, stretches, fps), fps), fps, sound_of=video)


def _labelled(
    video: Path, stretches: Sequence[Stretch], fps: float
) -> Iterator[tuple[float, Pixels]]:
    upcoming, until = iter(stretches), -math.inf
    for frame, following in pairwise(chain(frames_to_cache(video, _CAPS, threads=0), [None])):
        assert frame
        picture = np.array(frame.picture.to_ndarray(format="rgb24"), np.uint8)
        while frame.seconds >= until and (stretch := next(upcoming, None)):
            until, banner = stretch.end, _banner(stretch, *picture.shape[:2])
        picture[: len(banner), : banner.shape[1]] = banner
        yield following.seconds if following else frame.seconds + 1 / fps, picture


def _banner(stretch: Stretch, height: int, width: int) -> Pixels:
    sureness = "" if stretch.label == UNKNOWN else f"  {stretch.probability:.0%}"
    text, size = printable(stretch.label) + sureness, max(10, height // _LINES_PER_PICTURE)
    font = ImageFont.truetype(_FONT, size)
    image = Image.new("RGB", (round(font.getlength(text)) + size, size * 8 // 5))
    ImageDraw.Draw(image).text((size // 2, image.height // 2), text, "white", font, anchor="lm")
    image.thumbnail((width, height))
    return np.asarray(image)
