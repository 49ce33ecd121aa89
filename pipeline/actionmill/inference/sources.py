"""What a model can be given: a path, an open file, or frames in an array."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.video.container import MAX_SIDE, UnreadableVideo
from actionmill.video.convert import Converter
from actionmill.video.decode import frames_to_cache
from actionmill.video.timing import TimedFrame, at_most, between

Source = str | os.PathLike[str] | BinaryIO | NDArray[np.uint8]


def frames_of(
    video: Source,
    caps: FrameSettings,
    *,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Iterator[TimedFrame]:
    """As `frames_to_cache`, for any source. `fps` is that of an array or of a folder of images."""
    if fps is not None and not (isinstance(fps, int | float | np.number) and 0 < fps <= 100_000):
        raise InputError(f"fps must be the number of frames per second, such as 25; got {fps!r}.")
    if not (start or 0) >= 0 or (end is not None and not end > (start or 0)):
        raise InputError(f"start and end must be seconds in rising order; got {start} and {end}.")
    if isinstance(video, str | os.PathLike):
        yield from frames_to_cache(Path(video), caps, start=start, end=end, threads=0, fps=fps)
    elif hasattr(video, "read"):
        with _saved(video) as path:  # type: ignore[arg-type]
            yield from frames_to_cache(path, caps, start=start, end=end, threads=0)
    else:
        yield from _from_array(video, caps, fps, start or 0, end or np.inf)


@contextmanager
def _saved(file: BinaryIO) -> Iterator[Path]:
    """Decoding has to seek, which an upload or a download cannot."""
    with tempfile.NamedTemporaryFile() as copy:
        try:
            shutil.copyfileobj(file, copy)
        except (TypeError, ValueError):
            raise InputError("A video file must be open in binary mode, as with 'rb'.") from None
        copy.flush()
        try:
            yield Path(copy.name)
        except UnreadableVideo as error:
            raise UnreadableVideo(
                Path(str(getattr(file, "name", "The file"))), error.reason
            ) from None


def _from_array(
    video: object, caps: FrameSettings, fps: float | None, start: float, end: float
) -> Iterator[TimedFrame]:
    expected = "Frames must be uint8 RGB from 0 to 255, of shape (frames, height, width, 3)"
    try:
        frames = np.asarray(video)
    except (TypeError, ValueError):
        raise InputError(f"{expected}, all of one size.") from None
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        found = f"{frames.dtype} of shape {frames.shape}" if frames.ndim else type(video).__name__
        is_scaled = frames.dtype.kind == "f" and frames.size and frames.max() <= 1
        remedy = " For values from 0 to 1, pass (255 * frames).astype('uint8')." * bool(is_scaled)
        raise InputError(f"{expected}; got {found}.{remedy}")
    if max(frames.shape[1:3]) > MAX_SIDE:
        raise InputError(f"A side of the frames is over the limit of {MAX_SIDE} pixels.")
    if not fps:
        raise InputError("An array has no frame rate. Give it, as in predict(frames, fps=25).")
    if start >= len(frames) / fps:
        raise InputError(f"start is {start:g} s, but the frames last {len(frames) / fps:g} s.")
    convert, origin = Converter(1, caps), None
    timed = ((number / fps, frame) for number, frame in enumerate(frames))
    for seconds, frame in at_most(caps.max_fps, between(start, end, timed)):
        origin = seconds if origin is None else origin
        image = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
        yield TimedFrame(seconds - origin, convert(image))
