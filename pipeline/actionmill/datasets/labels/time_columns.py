"""Finds a table's columns of times, takes their unit from the heading, and reads their cells."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from actionmill.datasets.labels.clock import Clock
from actionmill.datasets.tables import words_of
from actionmill.errors import InputError

START, END, DURATION = "start", "end", "duration"
FRAMES = 0.0  # in place of a unit's length in seconds

_ROLES = {
    **dict.fromkeys(["start", "starts", "begin", "beginning", "onset", "from", "first"], START),
    **dict.fromkeys(["end", "ends", "stop", "offset", "to", "until", "finish", "last"], END),
    **dict.fromkeys(["duration", "dur", "length"], DURATION),
}
_UNITS = {
    **dict.fromkeys(["s", "ss", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["us", "usec", "microseconds"], 1e-6),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["frame", "frames", "fr", "f"], FRAMES),
}
_FILLER = {
    *("time", "times", "timestamp", "stamp", "ts", "t", "timecode", "tc", "at", "in", "of", "pos"),
    *("segment", "clip", "event", "action", "temporal", "index", "idx", "number", "no", "nr"),
    *("id", "num", "position", "point", "h", "hh", "m", "mm", "ff"),
}
_JOINED = re.compile(r"\b(t?|time|frame)(start|begin|end|stop)(time|frame|ms|sec|)\b")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d\d?)?)\s*s?")
_TIMECODE = re.compile(r"(\d+:\d\d:\d\d)[:;](\d\d)")


class TimeColumn(NamedTuple):
    place: int
    heading: str
    unit: float  # in seconds, or FRAMES

    def amount(self, cells: Sequence[str], where: str) -> float | None:
        """The cell's number, in the column's unit."""
        cell = cells[self.place]
        if not cell:
            return None
        amount = parse_time(cell)
        if amount is None or (":" in cell and self.unit != 1):
            expected = "seconds, as 75.5, or a time, as 0:01:15.5" if self.unit == 1 else "a number"
            raise InputError(f"{where}: {self.heading} is '{cell}'. Write {expected}.")
        return amount

    def seconds(self, cells: Sequence[str], where: str, video: str, clock: Clock) -> float | None:
        if timecode := _TIMECODE.fullmatch(cells[self.place]):
            return (parse_time(timecode[1]) or 0) + int(timecode[2]) / clock.fps(video)
        amount = self.amount(cells, where)
        if amount is None:
            return None
        return clock.seconds_at(video, amount) if self.unit == FRAMES else amount * self.unit


def parse_time(cell: str) -> float | None:
    """A plain number, or the seconds of m:ss or h:mm:ss; None for anything else."""
    found = _TIME.fullmatch(unicodedata.normalize("NFKC", cell))
    if not found or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # 1,500 may be 1.5 or 1500
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def role_of(heading: str) -> str | None:
    """START, END or DURATION, if the heading says so and holds no word that is not understood."""
    words = _words(heading)
    if words in (
        ["in"],
        ["time", "in"],
        ["in", "point"],
        ["out"],
        ["time", "out"],
        ["out", "point"],
    ):
        return START if "in" in words else END
    roles = [word for word in words if word not in _UNITS and word not in _FILLER]
    return _ROLES.get(roles[0]) if len(roles) == 1 else None


def unit_of(heading: str) -> float:
    """ELAN's `ss.msec` and `hh:mm:ss.ms` are seconds, as is a heading without a unit."""
    units = [_UNITS[word] for word in _words(heading) if word in _UNITS]
    return 1 if not units or 1 in units else units[0]


def mentions_time(heading: str) -> bool:
    words = set(_words(heading))
    marks = {"time", "timestamp", "timecode", "frame", "t", "t0", "t1", "t2", "second", "sec", "ms"}
    is_of_the_video = words & {"duration", "length", "rate", "count", "total", "width", "height"}
    return bool(words & (marks | _ROLES.keys())) and not is_of_the_video


def _words(heading: str) -> list[str]:
    return _JOINED.sub(r"\1 \2 \3", " ".join(words_of(heading))).split()
