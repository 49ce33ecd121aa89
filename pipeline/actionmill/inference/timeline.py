"""Labels a long video segment by segment, holding one window of frames at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from actionmill.evaluation.scores import Probabilities
from actionmill.video.timing import TimedFrame

UNKNOWN = "unknown"


class Verdict(NamedTuple):
    probabilities: Probabilities  # (classes,)
    is_unknown: bool = False


Judge = Callable[[Iterable[TimedFrame]], Verdict]


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    probability: float  # of the most probable class, also where the label is `unknown`


def segments(
    frames: Iterable[TimedFrame],
    judge: Judge,
    classes: Sequence[str],
    window: float,
    threshold: float,
) -> Iterator[Segment]:
    def combine(start: float, end: float, verdicts: list[Verdict]) -> Segment:
        row = np.mean([each.probabilities for each in verdicts], axis=0)
        is_unknown = row.max() < threshold or all(each.is_unknown for each in verdicts)
        return Segment(start, end, UNKNOWN if is_unknown else classes[row.argmax()], row.max())

    slots = (combine(*slot) for slot in _slots(frames, judge, window))
    for label, alike in groupby(slots, lambda slot: slot.label):
        first = last = next(alike)
        weighted = first.probability * (first.end - first.start)
        for last in alike:  # noqa: B031
            weighted += last.probability * (last.end - last.start)
        mean = float(weighted / (last.end - first.start))
        yield Segment(round(first.start, 3), round(last.end, 3), label, mean)


def _slots(
    frames: Iterable[TimedFrame], judge: Judge, window: float
) -> Iterator[tuple[float, float, list[Verdict]]]:
    """Each half window, with the verdicts of the one or two windows that cover it."""
    half, start = window / 2, 0.0
    held: deque[TimedFrame] = deque()
    covering: list[Verdict] = []
    step = 1 / 30

    def verdict() -> Verdict:
        return judge(frame._replace(seconds=frame.seconds - held[0].seconds) for frame in held)

    for frame in frames:
        while frame.seconds >= start + window:
            _forget_before(start, held)
            covering = [*covering[-1:], verdict()]
            yield start, start + half, covering
            start += half
        step = frame.seconds - held[-1].seconds if held else step
        held.append(frame)
    # The last window ends with the video, and so is whole.
    end = held[-1].seconds + step
    _forget_before(end - window, held)
    last = verdict()
    if covering:
        yield start, start + half, [covering[-1], last]
        start += half
    yield start, end, [last]


def _forget_before(seconds: float, held: deque[TimedFrame]) -> None:
    """Keeps the frame that is on screen at that time."""
    while len(held) > 1 and held[1].seconds <= seconds + 1e-6:
        held.popleft()
