"""Runs a saved `auto-events` model: its encoders on each second, then its detector."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from actionmill.errors import InputError
from actionmill.inference.auto_model import EncodersModel
from actionmill.inference.model import Device, Threshold
from actionmill.inference.sources import Source
from actionmill.inference.timeline import Moment, Scanner, Segmenter, Verdict
from actionmill.models.auto_events import EventDetector, Tracker
from actionmill.models.encoders.base import Encoder, Frames
from actionmill.models.encoders.windows import SlidingWindow, WindowEncoder
from actionmill.storage.paths import RunFolder
from actionmill.video.packets import Video
from actionmill.video.timing import TimedFrame


class EventsModel(EncodersModel):
    finds_events = has_several_labels = True
    calibrated = False

    def __init__(self, run: RunFolder, device: Device) -> None:
        self.detector = EventDetector.read(run)
        super().__init__(run, device)

    def _judge(self, frames: Video) -> Verdict:
        """Each class's highest probability at any time."""
        scanner, images = self._scanner(None), frames.frames_at(np.arange(len(frames.times)))
        timed = map(TimedFrame, frames.times, images)
        moments = [*(each for frame in timed for each in scanner.push(frame)), *scanner.finish()]
        highest = np.max([moment.probabilities for moment in moments], axis=0)
        return Verdict(highest, bool((highest < self.detector.thresholds).all()))

    def _open(
        self,
        video: Source,
        start: float | None = None,
        end: float | None = None,
        fps: float | None = None,
    ) -> Video:
        return super()._open(
            video, start or 0, end, fps
        )  # it reads every second, so it never seeks

    def _scanner(self, window: float | None) -> Scanner:
        if window:
            raise InputError("auto-events has a window of its own. Leave `window` out.")
        return _EventScanner(self.encoders, self.detector)

    def _segmenter(self, threshold: Threshold) -> Segmenter:
        thresholds = self._thresholds(threshold, self.detector.thresholds)
        return Segmenter(self.classes, thresholds, self.detector.shortest.astype(int).tolist())


class _EventScanner:
    def __init__(self, encoders: Mapping[str, Encoder], detector: EventDetector) -> None:
        self._encoders = {name: WindowEncoder(each) for name, each in encoders.items()}
        self._sliding, self._tracker, self._seconds = SlidingWindow(), Tracker(detector), 0

    def push(self, frame: TimedFrame, *, skip: bool = False) -> Iterator[Moment]:
        return self._moments(self._sliding.push(frame), skip)

    def finish(self) -> Iterator[Moment]:
        yield from self._moments(self._sliding.finish(), skip=False)
        for row in self._tracker.finish():
            yield Moment(self._seconds, self._sliding.seconds, row)

    def _moments(self, windows: Iterable[Frames], skip: bool) -> Iterator[Moment]:
        for window in windows:
            features = {
                f"{name}/{pooling}": vector[None]
                for name, encoder in self._encoders.items()
                for pooling, vector in encoder.encode(window, skip=skip).items()
            }
            for row in self._tracker.push(features):
                self._seconds += 1
                yield Moment(self._seconds - 1, self._seconds, row)
