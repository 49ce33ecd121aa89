"""Which frames to take. Everything follows real time, so frame rates may differ or vary."""

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]
Indices = NDArray[np.intp]
# Frames to take from a video of any length, as (..., 3): a place from 0 to 1, a span and an offset.
# The moment is place × (duration - span) + offset. An exported model stores its sampling so.
Plan = NDArray[np.float64]

# A frame that is due within this time counts as shown; else 29.97 fps would slip against 30.
_EARLY = 1 / 120


def duration(times: Times) -> float:
    """Seconds until the last frame ends, if it lasts as long as the one before it."""
    return float(2 * times[-1] - times[-2]) if len(times) > 1 else 0.0


def shown_at(times: Times, moments: Times | float) -> Indices:
    """The frame on screen at each moment. Past the end that is the last one, which pads."""
    return np.asarray(times.searchsorted(moments + _EARLY, "right") - 1)


def spread(times: Times, count: int) -> Indices:
    """The frame in the middle of each of `count` equal parts of the video."""
    return shown_at(times, (np.arange(count) + 0.5) * duration(times) / count)


def window(times: Times, start: float, seconds: float, count: int) -> Indices:
    """`count` frames at equal steps over `seconds`."""
    return shown_at(times, start + np.arange(count) * seconds / count)


def random_start(times: Times, seconds: float, rng: np.random.Generator) -> float:
    start = rng.uniform(0, max(0, duration(times) - seconds))
    # Even frames are the cheap ones to decode (see `packets`): begin on one if it is close.
    even_frame = float(times[shown_at(times, start) & ~1])
    return even_frame if start - even_frame < 0.1 else start


def evenly(room: float, count: int) -> Times:
    return np.linspace(0, room, count) if count > 1 else np.array([room / 2])


def unbroken_runs(times: Times, length: int, places: Times) -> list[Indices]:
    """Runs of `length` evenly timed frames, at places from 0 to 1. A short video's last repeats."""
    spans = times[length - 1 :] - times[: max(0, len(times) - length + 1)]
    starts = np.flatnonzero(spans < spans.min() + 1e-3) if len(spans) else np.zeros(1, int)
    chosen = starts[(places * len(starts)).astype(int)]
    return [np.minimum(start + np.arange(length), len(times) - 1) for start in chosen]


def planned(times: Times, plan: Plan) -> Indices:
    place, span, offset = np.moveaxis(plan, -1, 0)
    return shown_at(times, place * np.maximum(duration(times) - span, 0) + offset)


def spread_plan(count: int) -> Plan:
    """The plan of `spread`."""
    return np.outer((np.arange(count) + 0.5) / count, [1, 0, 0])
