"""Optical flow as a video to look at: hue shows the direction, saturation the speed."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path

import cv2
import ffmpeg
import numpy as np
from tqdm import tqdm

from actionmill.errors import InputError
from actionmill.files import replacing
from actionmill.settings import FlowMethod, FrameSettings
from actionmill.video.decode import frames_to_cache
from actionmill.video.flow import Flow, Pixels, flow_fields
from actionmill.video.flow_cache import grey

_CAPS = FrameSettings()
_FULL_COLOUR_SPEED = 0.75  # short sides per second


def colour_coded(field: Flow, full_colour: float) -> Pixels:
    """RGB: white where nothing moves, red to the right and cyan to the left."""
    length, degrees = cv2.cartToPolar(field[..., 0], field[..., 1], angleInDegrees=True)
    saturation = np.sqrt(np.minimum(length / full_colour, 1))
    rgb = cv2.cvtColor(cv2.merge([degrees, saturation, np.ones_like(length)]), cv2.COLOR_HSV2RGB)
    return np.asarray(cv2.convertScaleAbs(rgb, alpha=255), np.uint8)


def write_flow_video(video: Path, output: Path, method: FlowMethod) -> None:
    """Writes the video with its flow beside it, in constant memory."""
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or name another with --output.")
    if output.suffix.lower() != ".mp4":
        raise InputError(f"--output must end in .mp4, and {output} does not.")
    if shutil.which("ffmpeg") is None:
        raise InputError("This needs the ffmpeg program. Install it, as `apt install ffmpeg` does.")
    pictures = _side_by_side(video, method)
    first = next(pictures)
    size = "{1}x{0}".format(*first.shape)
    source = ffmpeg.input("pipe:", f="rawvideo", pix_fmt="rgb24", s=size, r=_CAPS.max_fps)
    with replacing(output) as partial:
        sink = source.output(f"file:{partial}", f="mp4", pix_fmt="yuv420p", preset="veryfast")
        process = sink.global_args("-loglevel", "error").run_async(pipe_stdin=True)
        try:
            with suppress(BrokenPipeError), process.stdin:
                for picture in tqdm(chain([first], pictures), unit=" frames", disable=None):
                    process.stdin.write(picture.data)
        finally:
            failed = process.wait()
        if failed:
            raise InputError(f"ffmpeg could not write {output}, for the reason above.")


def _side_by_side(video: Path, method: FlowMethod) -> Iterator[Pixels]:
    """Pictures at a constant rate, each repeated for as long as it is on screen."""
    frames = frames_to_cache(video, _CAPS)
    first = next(frames)
    size, shown = (first.picture.width, first.picture.height), 0
    second = next(frames, first._replace(seconds=1 / _CAPS.max_fps))
    for before, after in pairwise(chain([first, second], frames)):
        (field,) = flow_fields([grey(before.picture, size), grey(after.picture, size)], method)
        full_colour = _FULL_COLOUR_SPEED * min(size) * (after.seconds - before.seconds)
        picture = np.hstack(
            [before.picture.to_ndarray(format="rgb24"), colour_coded(field, full_colour)]
        )
        while shown < max(1, round(after.seconds * _CAPS.max_fps)):
            shown += 1
            yield np.asarray(picture, np.uint8)
