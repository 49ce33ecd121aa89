"""Builds the index: gives each usable clip its source and, under a protocol, its sides."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import shorten

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import MISSING, REJECTED, UNASSIGNED, Index, LeftOut
from actionmill.datasets.manifest import BY_SOURCE, CLIP_WISE, K_FOLD, OFFICIAL, RANDOM, Manifest
from actionmill.datasets.sources import (
    Link,
    Links,
    likely_fragments,
    one_scene_classes,
    sources_among,
)
from actionmill.datasets.splits import Source, folds_of, hold_out
from actionmill.settings import IndexSettings


def build_index(
    manifest: Manifest,
    rejected: Mapping[str, str],
    settings: IndexSettings,
    *,
    protocol: str | None = None,
    look_alikes: Callable[[Sequence[Clip]], Links] = lambda clips: Links(),
    earlier: Index | None = None,
) -> Index:
    """A clip keeps the side that an `earlier` index drew for it with the same shares."""
    protocol = protocol or manifest.protocol
    clips, left_out = _sift(manifest, rejected)
    shares = [settings.test_fraction, settings.val_fraction]
    remembers = protocol == BY_SOURCE and earlier is not None and earlier.shares == shares
    drawn = dict(earlier.drawn) if earlier and remembers else {}
    kept = {
        row: side
        for row, clip in enumerate(clips)
        if (side := drawn.get(clip.footage) or drawn.get(clip.name))
    }
    links = Links.known(clips) | look_alikes(clips)
    one_scene = one_scene_classes(clips, links, _judged_rows(clips, kept))
    usable = links.usable(clips, one_scene)
    new = [row for row in range(len(clips)) if row not in kept]
    bridges = _follow_old_clips(sources_among(new, links.firm), usable, kept)
    rows = [row for row in range(len(clips)) if row not in bridges]
    sources = sources_among(rows, usable)
    fragments = set() if protocol in CLIP_WISE else likely_fragments(clips, sources)
    clips = _named_by_source(clips, sources)
    free, finer = (
        [source for source in each if source[0] not in kept]
        for each in (
            [[row] for row in rows] if protocol in CLIP_WISE else sources,
            sources_among(rows, links.firm),
        )
    )
    columns = []
    for sides in _sides_before_drawing(clips, free, protocol, manifest.protocol, settings.folds):
        has_own_validation = VAL in sides
        sides = [
            "" if row in bridges else kept.get(row, side) if side == TRAIN else side
            for row, side in enumerate(sides)
        ]
        if protocol in (BY_SOURCE, RANDOM):
            sides = hold_out(clips, free, sides, TEST, settings.test_fraction, fragments)
        if not has_own_validation:
            sides = hold_out(clips, free, sides, VAL, settings.val_fraction)
        if VAL not in sides:  # two scenes a class: the one that is not tested must serve for both
            sides = hold_out(clips, finer, sides, VAL, settings.val_fraction)
        columns.append(sides)
    left_out += [
        LeftOut(clips[row].name, UNASSIGNED, "it is new, and resembles clips on two sides")
        for row in sorted(bridges)
    ]
    placed = [clips[row]._replace(sides=tuple(sides[row] for sides in columns)) for row in rows]
    if protocol == BY_SOURCE:
        drawn |= {mark: clip.sides[0] for clip in placed for mark in (clip.footage, clip.name)}
    notes = list(_notes(placed, one_scene, len(bridges)))
    return Index(protocol, placed, left_out, notes, shares, drawn)


def _sift(manifest: Manifest, rejected: Mapping[str, str]) -> tuple[list[Clip], list[LeftOut]]:
    stray = "no list names it" + " and it is in no class folder" * (manifest.protocol != OFFICIAL)
    clips, left_out = [], []
    for clip in manifest.clips:
        if not clip.label:
            left_out.append(LeftOut(clip.name, UNASSIGNED, stray))
        elif not clip.sha256:
            left_out.append(LeftOut(clip.name, MISSING, "the file is not there"))
        elif clip.name in rejected:
            left_out.append(LeftOut(clip.name, REJECTED, rejected[clip.name]))
        else:
            clips.append(clip)
    return clips, left_out


def _judged_rows(clips: Sequence[Clip], kept: Mapping[int, str]) -> list[int]:
    """A class that is split already is judged by its old clips: a new one may bridge them all."""
    tested = {clips[row].label for row, side in kept.items() if side == TEST}
    return [row for row, clip in enumerate(clips) if row in kept or clip.label not in tested]


def _follow_old_clips(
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


def _named_by_source(clips: Sequence[Clip], sources: Sequence[Source]) -> list[Clip]:
    """A source that was found, and not named, goes by its first clip."""
    named = list(clips)
    for source in sources:
        for row in source:
            if not clips[row].has_named_group:
                first = clips[source[0]]
                group = first.group if first.has_named_group else first.name
                named[row] = clips[row]._replace(group=group)
    return named


def _sides_before_drawing(
    clips: Sequence[Clip], sources: Sequence[Source], protocol: str, own_protocol: str, folds: int
) -> list[list[str]]:
    """For each split, every clip's side. The dataset's own count only under its own protocol."""
    if protocol == own_protocol:
        return [list(sides) for sides in zip(*(clip.sides for clip in clips), strict=True)]
    if protocol in K_FOLD:
        fold_of = folds_of(clips, sources, folds)
        return [[TEST if each == fold else TRAIN for each in fold_of] for fold in range(folds)]
    return [[TRAIN] * len(clips)]


def _notes(clips: Sequence[Clip], one_scene: set[str], bridges: int) -> Iterator[str]:
    if one_scene:
        yield (
            f"Nearly all clips of {shorten(', '.join(sorted(one_scene)), 200)} show one scene, as "
            "from a fixed camera or one recording, so only copies were kept together. The score "
            "holds for that scene, and may be far lower in another."
        )
    if bridges:
        yield f"{bridges} new clip(s) resemble clips on two sides of the split, and are left out."
    by_footage = defaultdict(list)
    for clip in clips:
        by_footage[clip.footage].append(clip)
    if clashes := [each for each in by_footage.values() if len({c.label for c in each}) > 1]:
        examples = "; ".join(" and ".join(clip.name for clip in each) for each in clashes[:5])
        yield f"{len(clashes)} video(s) have the same bytes under two labels: {examples}."
