"""Labels a long video or a live stream. Frames are pushed in, and segments come out.

A scanner turns frames into probabilities over time, and a segmenter turns those into segments.
Neither holds more than a few seconds.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from actionmill.evaluation.scores import Probabilities
from actionmill.video.timing import TimedFrame

UNKNOWN = "unknown"
_WINDOW_SECONDS = (1, 10)  # the bounds of the default


class Verdict(NamedTuple):
    probabilities: Probabilities  # (classes,)
    is_unknown: bool = False
    embedding: NDArray[np.float32] | None = None


class Moment(NamedTuple):
    """What the model makes of a short span of time."""

    start: float  # seconds
    end: float
    probabilities: Probabilities  # (classes,)
    is_unknown: bool = False


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    probability: float  # of the most probable class, also where the label is `unknown`


class Change(NamedTuple):
    """A segment has begun, or is over. At its start, `end` is how far it is known to last."""

    kind: Literal["start", "end"]
    start: float
    end: float
    label: str
    probability: float


class Scanner(Protocol):
    def push(self, frame: TimedFrame, *, skip: bool = False) -> Iterator[Moment]:
        """With `skip`, a window that falls due is not encoded, and the last one stands for it."""

    def finish(self) -> Iterator[Moment]: ...


def default_window(clip_seconds: float) -> float:
    """How many seconds of a long video to judge at a time, given the length of a clip."""
    return float(np.clip(clip_seconds, *_WINDOW_SECONDS))


class ClipScanner:
    """For a model of clips. Each half window gets the mean of the two windows that cover it."""

    def __init__(self, judge: Callable[[Sequence[TimedFrame]], Verdict], window: float) -> None:
        self._judge, self._window = judge, window
        self._held: deque[TimedFrame] = deque()
        self._start, self._frame_seconds = 0.0, 1 / 30
        self._last: Verdict | None = None

    def push(self, frame: TimedFrame, *, skip: bool = False) -> Iterator[Moment]:
        while frame.seconds >= self._start + self._window:
            self._forget_before(self._start)
            verdict = self._last if skip and self._last else self._judge(self._held)
            yield self._advance(self._start + self._window / 2, verdict)
        if self._held:
            self._frame_seconds = frame.seconds - self._held[-1].seconds
        self._held.append(frame)

    def finish(self) -> Iterator[Moment]:
        if not self._held:
            return
        # The last window ends with the video, and so is whole.
        end = self._held[-1].seconds + self._frame_seconds
        self._forget_before(end - self._window)
        verdict = self._judge(self._held)
        if self._last:
            yield self._advance(self._start + self._window / 2, verdict)
        yield Moment(self._start, end, *verdict[:2])

    def _advance(self, end: float, verdict: Verdict) -> Moment:
        last = self._last or verdict
        mean = (last.probabilities + verdict.probabilities) / 2
        moment = Moment(self._start, end, mean, last.is_unknown and verdict.is_unknown)
        self._start, self._last = end, verdict
        return moment

    def _forget_before(self, seconds: float) -> None:
        """Keeps the frame that is on screen at that time."""
        while len(self._held) > 1 and self._held[1].seconds <= seconds + 1e-6:
            self._held.popleft()


class Segmenter:
    """Joins the moments in which a label holds.

    `shortest` gives each class's least number of moments. Without it exactly one label holds at a
    time: the most probable class, or `unknown` if that is below its threshold.
    """

    def __init__(
        self, classes: Sequence[str], thresholds: Probabilities, shortest: Sequence[int] | None
    ) -> None:
        self._classes, self._thresholds = classes, thresholds
        self._shortest = dict(zip(classes, shortest, strict=True)) if shortest else {}
        self._open: dict[str, tuple[Segment, int]] = {}  # with the number of its moments

    def push(self, moment: Moment) -> list[Change]:
        holding = self._labels_of(moment)
        changes = self._close([label for label in self._open if label not in holding])
        for label, probability in holding.items():
            so_far, count = self._open.get(
                label, (Segment(moment.start, moment.start, label, 0), 0)
            )
            share = (moment.end - moment.start) / (moment.end - so_far.start)
            mean = so_far.probability + share * (probability - so_far.probability)
            self._open[label] = Segment(so_far.start, moment.end, label, mean), count + 1
            if count + 1 == self._shortest.get(label, 1):
                changes.append(_change("start", self._open[label][0]))
        return changes

    def finish(self) -> list[Change]:
        return self._close(list(self._open))

    def _labels_of(self, moment: Moment) -> dict[str, float]:
        row = moment.probabilities
        if self._shortest:
            holding = np.flatnonzero(row >= self._thresholds).tolist()
            return {self._classes[number]: float(row[number]) for number in holding}
        is_unknown = moment.is_unknown or row.max() < self._thresholds[row.argmax()]
        return {UNKNOWN if is_unknown else self._classes[int(row.argmax())]: float(row.max())}

    def _close(self, labels: list[str]) -> list[Change]:
        ended = (self._open.pop(label) for label in labels)
        return [_change("end", each) for each, n in ended if n >= self._shortest.get(each.label, 1)]


def _change(kind: Literal["start", "end"], segment: Segment) -> Change:
    return Change(kind, round(segment.start, 3), round(segment.end, 3), *segment[2:])
