"""Builds the index: gives each usable clip its source and, under a protocol, its sides."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import shorten

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import MISSING, REJECTED, UNASSIGNED, Index, LeftOut
from actionmill.datasets.kept import follow_old_clips, judged_rows, kept_sides
from actionmill.datasets.manifest import BY_SOURCE, CLIP_WISE, K_FOLD, OFFICIAL, RANDOM, Manifest
from actionmill.datasets.sources import (
    Links,
    likely_fragments,
    one_scene_classes,
    sources_among,
)
from actionmill.datasets.splits import Source, folds_of, hold_out
from actionmill.settings import IndexSettings

_BRIDGE = "it is new, and resembles clips on two sides"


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
    kept, links = kept_sides(clips, drawn), Links.known(clips) | look_alikes(clips)
    one_scene = one_scene_classes(clips, links, judged_rows(clips, kept))
    usable = links.usable(clips, one_scene)
    new = [row for row in range(len(clips)) if row not in kept]
    bridges = follow_old_clips(sources_among(new, links.firm), usable, kept)
    left_out += [LeftOut(clips[row].name, UNASSIGNED, _BRIDGE) for row in sorted(bridges)]
    rows = [row for row in range(len(clips)) if row not in bridges]
    sources = sources_among(rows, usable)
    named = _named_by_source(clips, sources)
    if protocol in CLIP_WISE:
        sources = [[row] for row in rows]
    free, finer = (
        [source for source in each if source[0] not in kept]
        for each in (sources, sources_among(rows, links.firm))
    )
    settled, columns = kept | dict.fromkeys(bridges, ""), []
    for own in _sides_before_drawing(named, free, protocol, manifest.protocol, settings.folds):
        sides = [settled.get(row, side) if side == TRAIN else side for row, side in enumerate(own)]
        if protocol in (BY_SOURCE, RANDOM):
            fragments = likely_fragments(clips, sources)
            sides = hold_out(named, free, sides, TEST, settings.test_fraction, fragments)
        if VAL not in own:
            sides = hold_out(named, free, sides, VAL, settings.val_fraction)
        if VAL not in sides:  # two scenes a class: the one that is not tested must serve for both
            sides = hold_out(named, finer, sides, VAL, settings.val_fraction)
        if protocol == BY_SOURCE:  # the user's own validation clips were not drawn
            for row in (row for row in rows if own[row] == TRAIN):
                drawn[clips[row].footage] = drawn[clips[row].name] = sides[row]
        columns.append(sides)
    placed = [named[row]._replace(sides=tuple(sides[row] for sides in columns)) for row in rows]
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
