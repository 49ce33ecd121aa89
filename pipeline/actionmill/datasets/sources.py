"""Which clips must stay on one side of a split: links between them, and the sources these form."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import Self

from scipy.cluster.hierarchy import DisjointSet

from actionmill.datasets.clips import Clip
from actionmill.datasets.splits import Source

Link = tuple[int, int]  # two rows

# A class with more than this share in one source cannot give a fair test clip by source.
_ONE_SCENE_SHARE = 0.9


@dataclass(frozen=True)
class Links:
    firm: list[Link] = field(default_factory=list)  # the same footage, or a group that is named
    inferred: list[Link] = field(default_factory=list)  # the same scene, or the same file

    @classmethod
    def known(cls, clips: Sequence[Clip]) -> Self:
        """Those that need no look at the pictures."""
        rows = range(len(clips))
        named = {row: clips[row].group for row in rows if clips[row].has_named_group}
        files = {row: clips[row].sha256 for row in rows if row not in named}
        copies = _chains({row: clips[row].footage for row in rows})
        return cls([*_chains(named), *copies, *_overlaps(clips)], list(_chains(files)))

    def __or__(self, other: "Links") -> "Links":
        return Links(self.firm + other.firm, self.inferred + other.inferred)

    def usable(self, clips: Sequence[Clip], one_scene: Collection[str] = ()) -> list[Link]:
        """All but the inferred links of the classes named."""
        return self.firm + [
            link for link in self.inferred if all(clips[row].label not in one_scene for row in link)
        ]


def sources_among(rows: Iterable[int], links: Iterable[Link]) -> list[Source]:
    joined = DisjointSet(rows)
    for first, second in links:
        if first in joined and second in joined:
            joined.merge(first, second)
    return [sorted(rows) for rows in joined.subsets()]


def one_scene_classes(clips: Sequence[Clip], links: Links, rows: Sequence[int]) -> set[str]:
    """The classes that only inferred links make one source, as with a fixed camera."""
    totals = Counter(clips[row].label for row in rows)

    def dominated(by: list[Link]) -> set[str]:
        return {
            label
            for source in sources_among(rows, by)
            for label, size in Counter(clips[row].label for row in source).items()
            if size > _ONE_SCENE_SHARE * totals[label]
        }

    return dominated(links.usable(clips)) - dominated(links.firm)


def likely_fragments(clips: Sequence[Clip], sources: Sequence[Source]) -> set[int]:
    """The first rows of found sources that are small for their class.

    Such a one is the likeliest to be part of another that was not recognised.
    """
    found = [source for source in sources if not clips[source[0]].has_named_group]
    sizes = defaultdict(list)
    for source in found:
        sizes[clips[source[0]].label].append(len(source))
    usual = {label: median_low(each) for label, each in sizes.items()}
    return {source[0] for source in found if len(source) < usual[clips[source[0]].label]}


def _chains(marks: dict[int, Hashable] | dict[int, str]) -> Iterator[Link]:
    """Links each row to the first with its mark."""
    first_with: dict[Hashable, int] = {}
    for row, mark in marks.items():
        if first_with.setdefault(mark, row) != row:
            yield first_with[mark], row


def _overlaps(clips: Sequence[Clip]) -> Iterator[Link]:
    """Stretches of one file that share frames."""
    by_file = defaultdict(list)
    for row, clip in enumerate(clips):
        by_file[clip.sha256].append((clip.start or 0, clip.end or float("inf"), row))
    for stretches in by_file.values():
        reach = 0.0
        for (_, end, before), (start, _, row) in pairwise(sorted(stretches)):
            reach = max(reach, end)
            if start < reach:
                yield before, row
