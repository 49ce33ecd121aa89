"""Draws test and validation clips so that no source is on two sides."""

from collections import defaultdict
from collections.abc import Sequence

from actionmill.datasets.clips import TRAIN, Clip
from actionmill.files import digest


def hold_out(clips: Sequence[Clip], sides: Sequence[str], side: str, share: float) -> list[str]:
    """Moves about `share` of each class's training clips to `side`, whole sources at a time.

    A class with two sources or more gives at least one, and every class keeps one.
    """
    result = list(sides)
    by_label: dict[str, list[list[int]]] = defaultdict(list)
    for source in _sources(clips, [row for row, each in enumerate(sides) if each == TRAIN]):
        by_label[clips[source[0]].label].append(source)
    for sources in by_label.values():
        # By a hash of the name, so that one more video leaves the order of the others alone.
        sources.sort(key=lambda source: digest(side, clips[source[0]].group))
        wanted, held = share * sum(map(len, sources)), 0
        for source in sources[:-1]:
            if not share or (held and held + len(source) / 2 > wanted):
                break
            held += len(source)
            for row in source:
                result[row] = side
    return result


def _sources(clips: Sequence[Clip], rows: list[int]) -> list[list[int]]:
    """The rows, joined where they share a group or the same bytes."""
    parents: dict[str, str] = {}

    def root(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    first_with: dict[tuple[object, ...], str] = {}
    for row in rows:
        clip = clips[row]
        twin = first_with.setdefault((clip.sha256, clip.start, clip.end), clip.group)
        if root(clip.group) != root(twin):
            parents[root(clip.group)] = root(twin)
    joined = defaultdict(list)
    for row in rows:
        joined[root(clips[row].group)].append(row)
    return list(joined.values())
