"""Keeps clips in their subsets as a dataset grows.

`stored` and `kept` map a clip's row to its subset. A unit is a set of rows that must stay together.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from actionmill.datasets.clips import TEST, Clip
from actionmill.datasets.duplicates.sources import Link
from actionmill.datasets.splits.random_split import Source


def storage_keys(clip: Clip) -> list[str]:
    """Returns the keys that a clip's subset is stored under: content, name and named group."""
    return [clip.footage, clip.name, *[f"/group/{clip.group}"] * clip.has_named_group]


def look_up_subsets(clips: Sequence[Clip], assigned: Mapping[str, str]) -> dict[int, str]:
    """Returns the stored subset of each row that has one, by the first of its known keys."""
    subsets = (next(filter(None, map(assigned.get, storage_keys(clip))), "") for clip in clips)
    return {row: subset for row, subset in enumerate(subsets) if subset}


def resolve_conflicts(
    stored: Mapping[int, str], units: Sequence[Source], sources: Sequence[Source]
) -> dict[int, str]:
    """Returns the stored subsets that still hold, extended to the new clips of each unit.

    If a unit lies in several subsets, its whole source is left to be assigned again: moving all
    such units to one subset could leave another empty.
    """
    kept, conflicting = dict[int, str](), set[int]()
    for unit in units:
        subsets = {stored[row] for row in unit if row in stored}
        if len(subsets) > 1:
            conflicting.update(unit)
        elif subsets:
            kept.update(dict.fromkeys(unit, subsets.pop()))
    released = {row for source in sources if not conflicting.isdisjoint(source) for row in source}
    return {row: kept[row] for row in sorted(kept) if row not in released}


def select_judged_rows(clips: Sequence[Clip], kept: Mapping[int, str]) -> list[int]:
    """Returns the rows that decide whether a class shows only one scene.

    A class with test clips is judged by its old clips, since one new clip may link them all.
    """
    tested = {clips[row].stratum for row, subset in kept.items() if subset == TEST}
    return [row for row, clip in enumerate(clips) if row in kept or clip.stratum not in tested]


def propagate_subsets(
    units: Sequence[Source], links: Sequence[Link], kept: dict[int, str]
) -> set[int]:
    """Adds each new clip to `kept` with the subset of the clips that it is linked to.

    Returns the bridges: the rows of units that are linked to two subsets, and so get neither.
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
                subsets = {
                    kept[other] for each in unit for other in neighbours[each] if other in kept
                }
                if len(subsets) > 1:
                    bridges.update(unit)
                else:
                    kept.update(dict.fromkeys(unit, subsets.pop()))
                    settled.extend(unit)
    return bridges
