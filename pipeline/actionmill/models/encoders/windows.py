"""Describes a recording or a live stream second by second, from a window around each second."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from actionmill.models.auto_events import MOTION
from actionmill.models.encoders import views
from actionmill.models.encoders.base import Encoder, Frames
from actionmill.storage.shards.features import Features
from actionmill.video.timing import TimedFrame

Grey = np.typing.NDArray[np.float32]

_FRAMES_PER_SECOND = 4
_MARGIN = 2  # frames on each side of a second, so that a window lasts two seconds
_WINDOW = _FRAMES_PER_SECOND + 2 * _MARGIN
_TIMES = np.arange(_WINDOW) / _FRAMES_PER_SECOND
_MAP_SIDE = 64
_NOISE = 10  # grey levels
_LEAST_MOVING_CELLS = 6


class SlidingWindow:
    """Takes frames at any rate, and gives each second's window as soon as it is whole."""

    def __init__(self) -> None:
        self._sampled: deque[Frames] = deque(maxlen=_WINDOW)
        self._count = 0  # of the frames sampled so far
        self._shown: TimedFrame | None = None
        self._shown_as_rgb: Frames | None = None
        self.seconds = 0.0  # the length so far

    def push(self, frame: TimedFrame) -> Iterator[Frames]:
        previous = self._shown or frame
        self._shown = previous
        while (self._count + 0.5) / _FRAMES_PER_SECOND < frame.seconds:
            yield from self._sample()
        self._shown, self._shown_as_rgb = frame, None
        self.seconds = frame.seconds + min(frame.seconds - previous.seconds or 1 / 30, 1)

    def finish(self) -> Iterator[Frames]:
        """The windows of the last seconds, in which the last frame stands still."""
        seconds = max(1, round(self.seconds)) if self._shown else 0
        while seconds and self._count < seconds * _FRAMES_PER_SECOND + _MARGIN:
            yield from self._sample()

    def _sample(self) -> Iterator[Frames]:
        assert self._shown
        if self._shown_as_rgb is None:
            self._shown_as_rgb = np.asarray(self._shown.image.to_ndarray(format="rgb24"), np.uint8)
        self._sampled.extend([self._shown_as_rgb] * (1 if self._count else 1 + _MARGIN))
        self._count += 1
        if len(self._sampled) == _WINDOW and self._count % _FRAMES_PER_SECOND == _MARGIN:
            yield np.array(self._sampled)


class WindowEncoder:
    """Encodes one window after another. A still scene is encoded once, however long it lasts."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._rows = encoder, encoder.select_frames(_TIMES, 1)
        self._held: Features = {}
        self._before: Features = {}
        self._holds_a_still_scene = False
        self._last_encoded = np.zeros((_MAP_SIDE, _MAP_SIDE), np.float32)

    def encode(self, window: Frames, *, skip: bool = False) -> Features:
        """With `skip` the last features are used although something moves, to catch up."""
        small = views.resize(window, _MAP_SIDE, _MAP_SIDE)
        grey = views.brighten(small).mean(-1, dtype=np.float32)
        # Against the last encoded frame, so that a slow change is noticed too.
        is_stale = not self._holds_a_still_scene or _differ(grey, self._last_encoded)
        if not self._held or (is_stale and not skip):
            self._held = self._encoder.encode_segment(window[self._rows])
            self._last_encoded, self._holds_a_still_scene = grey[-1], not _differ(grey, grey[-1])
            if not (self._holds_a_still_scene and self._before):
                # A still scene says little by itself. How it came about may say more.
                self._before = {f"{name}_last_moving": each for name, each in self._held.items()}
        return self._held | self._before | {MOTION: describe_motion(grey)}


def _differ(frames: Grey, reference: Grey) -> bool:
    return bool((np.abs(frames - reference) > _NOISE).sum((1, 2)).max() >= _LEAST_MOVING_CELLS)


def describe_motion(grey: Grey) -> np.typing.NDArray[np.float32]:
    """From frames (T, side, side): how much changes in each step, where, and how that travels."""
    change = np.maximum(np.abs(np.diff(grey, axis=0)) - _NOISE / 2, 0)
    places = np.linspace(-1, 1, len(grey[0]))
    grids = np.stack(np.meshgrid(places, places))

    def centre_and_spread(weights: Grey) -> np.typing.NDArray[np.float64]:
        shares = weights / (weights.sum() + 50)  # toward zero where there is only noise
        centre = (grids * shares).sum((1, 2))
        return np.r_[centre, np.sqrt(((grids - centre[:, None, None]) ** 2 * shares).sum((1, 2)))]

    early, late = (centre_and_spread(half.sum(0)) for half in (change[:3], change[-3:]))
    amounts = np.log1p(change.sum((1, 2)) / 10)
    travel = late - early
    return np.r_[amounts, centre_and_spread(change.sum(0)), travel, np.abs(travel)].astype(
        np.float32
    )


def encode_recording(
    frames: Iterable[TimedFrame], encoder: Encoder, after_each_second: Callable[[], None]
) -> tuple[Features, float]:
    """A table (seconds, D) for each pooling, and the recording's length."""
    sliding, windows = SlidingWindow(), WindowEncoder(encoder)
    # As bytes: a small array kept for each second would pin the freed activations around it.
    tables: dict[str, bytearray] = defaultdict(bytearray)
    seconds = 0
    for window in chain(chain.from_iterable(map(sliding.push, frames)), sliding.finish()):
        for name, vector in windows.encode(window).items():
            tables[name] += vector.astype(np.float32).tobytes()
        seconds += 1
        after_each_second()
    rows = {
        name: np.frombuffer(each, np.float32).reshape(seconds, -1) for name, each in tables.items()
    }
    return rows, sliding.seconds
