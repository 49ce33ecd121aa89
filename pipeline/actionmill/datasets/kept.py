"""Keeps clips on their sides as a dataset grows. `kept` maps a clip's row to its side."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from actionmill.datasets.clips import TEST, Clip
from actionmill.datasets.sources import Link
from actionmill.datasets.splits import Source


def kept_sides(clips: Sequence[Clip], drawn: Mapping[str, str]) -> dict[int, str]:
    """A clip is known again by its footage or, if that was replaced, by its name."""
    sides = (drawn.get(clip.footage) or drawn.get(clip.name) for clip in clips)
    return {row: side for row, side in enumerate(sides) if side}


def judged_rows(clips: Sequence[Clip], kept: Mapping[int, str]) -> list[int]:
    """A class that is split already is judged by its old clips: a new one may bridge them all."""
    tested = {clips[row].label for row, side in kept.items() if side == TEST}
    return [row for row, clip in enumerate(clips) if row in kept or clip.label not in tested]


def follow_old_clips(
    units: Sequence[Source], links: Sequence[Link], kept: dict[int, str]
) -> set[int]:
    """Gives new clips the side of what they are linked to, spreading out from the old ones.

    Returns the bridges: those linked to two sides. The clips of a unit share their fate.
    """
    neighbours, unit_of = defaultdict(list), {row: unit for unit in units for row in unit}
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    bridges: set[int] = set()
    settled = deque(kept)
    while settled:
        for row in neighbours[settled.popleft()]:
            if row not in kept and row not in bridges:
                unit = unit_of[row]
                sides = {
                    kept[other] for each in unit for other in neighbours[each] if other in kept
                }
                if len(sides) > 1:
                    bridges.update(unit)
                else:
                    kept.update(dict.fromkeys(unit, sides.pop()))
                    settled.extend(unit)
    return bridges
