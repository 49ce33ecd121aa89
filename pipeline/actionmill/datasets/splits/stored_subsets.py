"""Keeps clips on their sides as a dataset grows. `kept` maps a clip's row to its side."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from actionmill.datasets.clips import TEST, Clip
from actionmill.datasets.duplicates.sources import Link
from actionmill.datasets.splits.random_split import Source


def storage_keys(clip: Clip) -> list[str]:
    """A clip is known again by its footage, or else its name, or else its named group."""
    return [clip.footage, clip.name, *[f"/group/{clip.group}"] * clip.has_named_group]


def kept_sides(clips: Sequence[Clip], drawn: Mapping[str, str]) -> dict[int, str]:
    sides = (next(filter(None, map(drawn.get, storage_keys(clip))), "") for clip in clips)
    return {row: side for row, side in enumerate(sides) if side}


def reconcile(
    stored: Mapping[int, str], units: Sequence[Source], sources: Sequence[Source]
) -> dict[int, str]:
    """The stored subsets that still hold, given `units` of clips that must stay together.

    A unit's new clips join its old ones. If a unit lies in several subsets, its whole source is
    assigned afresh: moving all such units to one subset could leave another empty.
    """
    kept, torn = dict[int, str](), set[int]()
    for unit in units:
        subsets = {stored[row] for row in unit if row in stored}
        if len(subsets) > 1:
            torn.update(unit)
        elif subsets:
            kept.update(dict.fromkeys(unit, subsets.pop()))
    released = {row for source in sources if not torn.isdisjoint(source) for row in source}
    return {row: kept[row] for row in sorted(kept) if row not in released}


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
