"""A model that is fed one frame at a time, as from a camera."""

import av
import numpy as np
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.inference.timeline import UNKNOWN, Change, Scanner, Segmenter
from actionmill.video.convert import Converter
from actionmill.video.timing import TimedFrame


class Stream:
    """Each method returns the events that have just started or ended. Memory stays constant."""

    def __init__(
        self, scanner: Scanner, segmenter: Segmenter, caps: FrameSettings, fps: float
    ) -> None:
        if not 0 < fps <= 1000:
            raise InputError(f"fps must be above 0 and at most 1000; got {fps}.")
        self._scanner, self._segmenter = scanner, segmenter
        self._convert, self._fps, self._count = Converter(1, caps), fps, 0
        self._kept_share = min(1, caps.max_fps / fps)

    def push(self, frame: NDArray[np.uint8]) -> list[Change]:
        """Takes the next frame, as uint8 RGB (height, width, 3)."""
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise InputError(
                f"A frame must be uint8 RGB of shape (height, width, 3); got {frame.dtype} of "
                f"shape {frame.shape}."
            )
        number, self._count = self._count, self._count + 1
        if (number * self._kept_share) // 1 == ((number - 1) * self._kept_share) // 1:
            return []  # beyond the frame rate that the model was trained at
        image = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
        return self.push_converted(TimedFrame(number / self._fps, self._convert(image)))

    def push_converted(self, frame: TimedFrame, *, skip: bool = False) -> list[Change]:
        """Takes a frame as the decoder gives it. `skip` saves the model's time, to catch up."""
        moments = self._scanner.push(frame, skip=skip)
        return _events([change for each in moments for change in self._segmenter.push(each)])

    def close(self) -> list[Change]:
        """Judges the last seconds, and ends what is still going on."""
        changes = [
            change for each in self._scanner.finish() for change in self._segmenter.push(each)
        ]
        return _events(changes + self._segmenter.finish())


def _events(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.label != UNKNOWN]
