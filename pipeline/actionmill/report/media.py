"""Frames and clips, encoded small enough to embed in a page."""

import base64
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from actionmill.video import sampling
from actionmill.video.flow.methods import Pixels
from actionmill.video.packets import Video, read_rgb
from actionmill.video.sizes import even

_PANEL_HEIGHT = 192
FPS = 12
LONGEST_SECONDS = 6
# Baseline H.264 in 4:2:0 is what every browser plays. The cap on its rate bounds the page's size.
_H264 = {
    "profile": "baseline",
    "crf": "27",
    "maxrate": "200k",
    "bufsize": "200k",
    "threads": "1",
    "preset": "veryfast",
}


class Panel(NamedTuple):
    title: str
    note: str
    address: str  # a data URI
    aspect: float  # width over height


def data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def resize_for_page(image: Pixels) -> Pixels:
    """Scales a uint8 frame (h, w, 3) to fit a panel, with an even width and height."""
    height, width = image.shape[:2]
    scale = min(_PANEL_HEIGHT / height, 2 * _PANEL_HEIGHT / width)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    size = even(width * scale), even(height * scale)
    return np.asarray(cv2.resize(image, size, interpolation=method), np.uint8)


def shown_frames(video: Video) -> tuple[sampling.Times, list[Pixels]]:
    """The times and the frames that a page plays: those of the video's middle seconds."""
    whole = sampling.duration(video.times)
    seconds = min(whole, LONGEST_SECONDS)
    count = max(1, round(seconds * FPS))
    indices = sampling.window(video.times, (whole - seconds) / 2, seconds, count)
    return video.times[indices], list(map(resize_for_page, read_rgb(video, indices)))


def clip_panel(video: Video) -> Panel:
    whole = sampling.duration(video.times)
    is_cut = whole > LONGEST_SECONDS
    note = f"the middle {LONGEST_SECONDS} s of {whole:.0f} s" if is_cut else f"{whole:.1f} s"
    return panel("The clip", note, shown_frames(video)[1], FPS)


def panel(title: str, note: str, images: list[Pixels], fps: float) -> Panel:
    """Encodes one RGB frame as a JPEG, or several as an MP4."""
    height, width = images[0].shape[:2]
    if len(images) == 1:
        bgr = cv2.cvtColor(images[0], cv2.COLOR_RGB2BGR)
        address = data_uri("image/jpeg", cv2.imencode(".jpg", bgr)[1].tobytes())
    else:
        address = data_uri("video/mp4", _mp4(images, fps))
    return Panel(title, note, address, width / height)


def _mp4(images: list[Pixels], fps: float) -> bytes:
    # Through a file, because moving the index to the front reopens it by name.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        with av.open(path, "w", options={"movflags": "faststart", "fflags": "bitexact"}) as file:
            stream = file.add_stream("libx264", Fraction(fps).limit_denominator(100), _H264)
            assert isinstance(stream, av.VideoStream)
            encoder = stream.codec_context
            encoder.height, encoder.width = images[0].shape[:2]
            encoder.pix_fmt = "yuv420p"
            for image in images:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            file.mux(stream.encode())
        return path.read_bytes()
