"""A timeline as WebVTT subtitles, as a table for ELAN, as totals, and as one label at a time."""

import html
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from actionmill.errors import printable
from actionmill.inference.timeline import UNKNOWN, Segment
from actionmill.storage.files import as_text

NO_EVENT = "no event"


def totals(segments: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """For each label, its `count` and its total `seconds`."""
    by_label: dict[str, list[float]] = {}
    for segment in segments:
        by_label.setdefault(segment.label, []).append(segment.end - segment.start)
    return {
        label: {"count": len(lengths), "seconds": round(sum(lengths), 3)}
        for label, lengths in sorted(by_label.items())
    }


def webvtt(segments: Sequence[Segment]) -> Iterator[str]:
    yield "WEBVTT"
    for start, end, label, probability in (each for each in segments if each.label != UNKNOWN):
        text = html.escape(printable(label), quote=False)
        yield f"\n{_timestamp(start)} --> {_timestamp(end)}\n{text} {probability:.0%}"


def elan_table(segments: Sequence[Segment]) -> Iterator[str]:
    """Tab-delimited. Each class is a tier, because annotations of one tier may not overlap."""
    yield "Tier\tBegin Time\tEnd Time\tAnnotation"
    for start, end, label, _ in (each for each in segments if each.label != UNKNOWN):
        name = as_text(printable(label))
        yield f"{name}\t{_timestamp(start)}\t{_timestamp(end)}\t{name}"


def one_at_a_time(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Segments without gaps or overlaps, from the start for ever."""
    edges = sorted({0, math.inf, *(time for each in segments for time in each[:2])})
    upcoming, current = sorted(segments, reverse=True), list[Segment]()
    for start, end in pairwise(edges):
        while upcoming and upcoming[-1].start <= start:
            current.append(upcoming.pop())
        current = [each for each in current if each.end > start]
        label = " + ".join(each.label for each in current) or NO_EVENT
        yield Segment(start, end, label, max((each.probability for each in current), default=0))


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
