"""Groups linked clips into sources. All clips of a source go into one subset.

A row is a clip's position in `clips`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import Self

from scipy.cluster.hierarchy import DisjointSet

from actionmill.datasets.clips import TEST, TRAIN, Clip
from actionmill.datasets.splits.random_split import Source, hold_out

Link = tuple[int, int]  # two rows

# A class with more than this share in one source cannot give a fair test clip by source.
_ONE_SCENE_SHARE = 0.9


@dataclass(frozen=True)
class Links:
    firm: list[Link] = field(default_factory=list)  # the same footage, or a group that is named
    inferred: list[Link] = field(default_factory=list)  # the same scene

    @classmethod
    def from_metadata(cls, clips: Sequence[Clip]) -> Self:
        """Links clips with the same named group, the same bytes, or overlapping segments."""
        named = {row: clip.group for row, clip in enumerate(clips) if clip.has_named_group}
        copies = _link_equal({row: clip.footage for row, clip in enumerate(clips)})
        return cls([*_link_equal(named), *copies, *_link_overlapping(clips)])

    def __or__(self, other: "Links") -> "Links":
        return Links(self.firm + other.firm, self.inferred + other.inferred)


def group_into_sources(rows: Iterable[int], links: Iterable[Link]) -> list[Source]:
    """Returns the connected components of `rows`. Links to other rows are ignored."""
    joined = DisjointSet(rows)
    for first, second in links:
        if first in joined and second in joined:
            joined.merge(first, second)
    return [sorted(rows) for rows in joined.subsets()]


def link_segments(clips: Sequence[Clip]) -> list[Link]:
    """Links the segments of each file, but for those that the user has put in different groups."""
    anchors: dict[str, int] = {}
    for row in sorted(range(len(clips)), key=lambda row: not clips[row].has_named_group):
        anchors.setdefault(clips[row].sha256, row)
    return [
        (anchors[clip.sha256], row)
        for row, clip in enumerate(clips)
        if not clip.has_named_group and anchors[clip.sha256] != row
    ]


def find_files_to_divide(clips: Sequence[Clip], sources: Sequence[Source], folds: int) -> set[str]:
    """Returns the digests of files whose segments must go into different subsets.

    That is so when whole files give fewer sources than folds, or test clips of under two classes.
    """
    if len(sources) < folds:
        return {clip.sha256 for clip in clips}
    subsets = hold_out(clips, sources, [TRAIN] * len(clips), TEST, share=0.5)
    testable = {clip.stratum for clip, each in zip(clips, subsets, strict=True) if each == TEST}
    return {clip.sha256 for clip in clips if len(testable) < 2 and clip.stratum not in testable}


def select_links(
    clips: Sequence[Clip], links: Links, judged: Sequence[int]
) -> tuple[list[Link], set[str]]:
    """Returns the links to split by, and the classes whose `judged` rows all show one scene.

    Inferred links would make such a class one source, as with a fixed camera, so they are dropped.
    Links across classes are tried last, so that a shared studio does not discard those within one.
    """
    inferred = drop_links_between_groups(clips, links)
    within = [link for link in inferred if clips[link[0]].stratum == clips[link[1]].stratum]
    across = [link for link in inferred if clips[link[0]].stratum != clips[link[1]].stratum]
    usable, one_scene = list(links.firm), set[str]()
    for candidates in filter(None, (within, across)):
        before = _find_one_source_classes(clips, judged, usable)
        one_scene |= _find_one_source_classes(clips, judged, usable + candidates) - before
        exempt = {
            row
            for source in group_into_sources(range(len(clips)), usable)
            if any(clips[row].stratum in one_scene for row in source)
            for row in source
        }
        usable += filter(exempt.isdisjoint, candidates)
    return usable, one_scene


def _find_one_source_classes(
    clips: Sequence[Clip], rows: Sequence[int], links: list[Link]
) -> set[str]:
    """The classes that have nearly all their clips in one source."""
    totals = Counter(clips[row].stratum for row in rows)
    return {
        label
        for source in group_into_sources(rows, links)
        for label, size in Counter(clips[row].stratum for row in source).items()
        if size > _ONE_SCENE_SHARE * totals[label]
    }


def drop_links_between_groups(clips: Sequence[Clip], links: Links) -> list[Link]:
    """Returns the inferred links that join no two named groups, even through other clips."""
    joined = DisjointSet(range(len(clips)))
    for link in links.firm:
        joined.merge(*link)
    named = {joined[row] for row, clip in enumerate(clips) if clip.has_named_group}
    allowed = []
    for link in links.inferred:
        roots = {joined[row] for row in link}
        if len(roots & named) < 2:
            allowed.append(link)
            joined.merge(*link)
            if roots & named:
                named.add(joined[link[0]])
    return allowed


def find_likely_fragments(clips: Sequence[Clip], sources: Sequence[Source]) -> set[int]:
    """Returns the first row of each inferred source that is smaller than its class's median.

    Such a source may be part of another, so using it as test data could leak.
    """
    found = [source for source in sources if not any(clips[r].has_named_group for r in source)]
    sizes = defaultdict(list)
    for source in found:
        sizes[clips[source[0]].stratum].append(len(source))
    usual = {label: median_low(each) for label, each in sizes.items()}
    return {source[0] for source in found if len(source) < usual[clips[source[0]].stratum]}


def _link_equal(keys: dict[int, str]) -> Iterator[Link]:
    """Links each row to the first row with the same key."""
    first_with: dict[str, int] = {}
    for row, key in keys.items():
        if first_with.setdefault(key, row) != row:
            yield first_with[key], row


def _link_overlapping(clips: Sequence[Clip]) -> Iterator[Link]:
    """Links the segments of one file that share frames."""
    by_file = defaultdict(list)
    for row, clip in enumerate(clips):
        by_file[clip.sha256].append((clip.start or 0, clip.end or float("inf"), row))
    for segments in by_file.values():
        reach = 0.0
        for (_, end, before), (start, _, row) in pairwise(sorted(segments)):
            reach = max(reach, end)
            if start < reach:
                yield before, row
