"""Builds the index: groups the usable clips by source, and splits them under a protocol."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import shorten

from actionmill.config.settings import IndexSettings
from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.duplicates.sources import (
    Link,
    Links,
    drop_links_between_groups,
    find_files_to_divide,
    find_likely_fragments,
    group_into_sources,
    link_segments,
    select_links,
)
from actionmill.datasets.index import MISSING, REJECTED, UNASSIGNED, Index, LeftOut
from actionmill.datasets.manifest import (
    BY_SOURCE,
    CLIP_WISE,
    GIVEN,
    K_FOLD,
    OFFICIAL,
    RANDOM,
    Manifest,
)
from actionmill.datasets.splits.random_split import Source, assign_folds, hold_out
from actionmill.datasets.splits.stored_subsets import (
    look_up_subsets,
    propagate_subsets,
    resolve_conflicts,
    select_judged_rows,
    storage_keys,
)

_BRIDGE_REASON = "it is new, and resembles clips in two subsets"
_MOST_MOVES_NAMED = 20


def build_index(
    manifest: Manifest,
    rejected: Mapping[str, str],
    settings: IndexSettings,
    *,
    protocol: str | None = None,
    link_near_duplicates: Callable[[Sequence[Clip]], Links] = lambda clips: Links(),
    earlier: Index | None = None,
) -> Index:
    """Returns the index of the manifest's clips under `protocol`, by default the manifest's own.

    `rejected` maps the names of unreadable clips to the reason. `link_near_duplicates` links the
    usable clips by their content. A clip keeps its subset from an `earlier` index with the same
    fractions, unless that would separate it from its group, recording or copies.
    """
    protocol = protocol or manifest.protocol
    clips, left_out = _separate_unusable(manifest, rejected)
    shares = [settings.test_fraction, settings.val_fraction]
    remembers = protocol == BY_SOURCE and earlier is not None and earlier.shares == shares
    assigned = dict(earlier.assigned) if earlier and remembers else {}
    stored, links = (
        look_up_subsets(clips, assigned),
        Links.from_metadata(clips) | link_near_duplicates(clips),
    )
    every_row, segments = range(len(clips)), link_segments(clips)
    firm = links.firm + segments
    if segments and protocol not in (OFFICIAL, GIVEN):
        folds = settings.folds if protocol in K_FOLD else 1
        divided = find_files_to_divide(clips, group_into_sources(every_row, firm), folds)
        firm = links.firm + [link for link in segments if clips[link[0]].sha256 not in divided]
    usable, one_scene = select_links(
        clips, Links(firm, links.inferred), select_judged_rows(clips, stored)
    )
    kept = resolve_conflicts(
        stored, group_into_sources(every_row, firm), group_into_sources(every_row, usable)
    )
    new = [row for row in every_row if row not in kept]
    bridges = propagate_subsets(group_into_sources(new, firm), usable, kept)
    left_out += [LeftOut(clips[row].name, UNASSIGNED, _BRIDGE_REASON) for row in sorted(bridges)]
    rows = [row for row in every_row if row not in bridges]
    sources = [[row] for row in rows] if protocol in CLIP_WISE else group_into_sources(rows, usable)
    free, *finer = (
        [source for source in each if source[0] not in kept]
        for each in (sources, group_into_sources(rows, firm), group_into_sources(rows, links.firm))
    )
    settled, columns = kept | dict.fromkeys(bridges, ""), []
    for own in _initial_subsets(clips, free, protocol, manifest.protocol, settings.folds):
        subsets = [
            settled.get(row, subset) if subset == TRAIN else subset
            for row, subset in enumerate(own)
        ]
        if protocol in (BY_SOURCE, RANDOM):
            fragments = find_likely_fragments(clips, sources)
            subsets = hold_out(clips, free, subsets, TEST, settings.test_fraction, fragments)
        if VAL not in own:
            subsets = hold_out(clips, free, subsets, VAL, settings.val_fraction)
        for units in finer:
            if VAL not in subsets:  # the one scene or file that is not tested must serve for both
                subsets = hold_out(clips, units, subsets, VAL, settings.val_fraction)
        if protocol == BY_SOURCE:  # the user's own validation clips are not remembered
            for row in (row for row in rows if own[row] == TRAIN):
                assigned |= dict.fromkeys(storage_keys(clips[row]), subsets[row])
        columns.append(subsets)
    reported = usable + segments
    if protocol == GIVEN:  # a shared scene cannot spoil this split, and its leak must be counted
        between_files = [
            link for link in links.inferred if all(clips[row].start is None for row in link)
        ]
        reported += drop_links_between_groups(clips, Links(reported, between_files))
    named = _name_groups(clips, group_into_sources(rows, reported), merge=protocol == GIVEN)
    placed = [
        named[row]._replace(subsets=tuple(subsets[row] for subsets in columns)) for row in rows
    ]
    notes = list(_notes(placed, one_scene, len(bridges)))
    if protocol not in CLIP_WISE:
        notes += _divided_files_note(clips, segments, columns)
    notes += _moves_note(clips, stored, columns[0] if columns else [])
    return Index(protocol, placed, left_out, notes, shares, assigned)


def _separate_unusable(
    manifest: Manifest, rejected: Mapping[str, str]
) -> tuple[list[Clip], list[LeftOut]]:
    clips, left_out = [], []
    for clip in manifest.clips:
        if clip.labels is None and (clip.group or manifest.protocol == OFFICIAL):
            left_out.append(LeftOut(clip.name, UNASSIGNED, "no table or list gives it a label"))
        elif clip.labels is None:
            left_out.append(LeftOut(clip.name, UNASSIGNED, "its path fits no class folder"))
        elif not clip.sha256:
            left_out.append(LeftOut(clip.name, MISSING, "the file is not there"))
        elif clip.name in rejected:
            left_out.append(LeftOut(clip.name, REJECTED, rejected[clip.name]))
        else:
            clips.append(clip)
    return clips, left_out


def _name_groups(clips: Sequence[Clip], sources: Sequence[Source], *, merge: bool) -> list[Clip]:
    """Names each source after its first named group, or else its first file.

    With `merge`, groups that share footage get one name, so that the report counts the leak.
    """
    named = list(clips)
    for source in sources:
        first = next((row for row in source if clips[row].has_named_group), source[0])
        for row in source:
            if merge or not clips[row].has_named_group:
                named[row] = clips[row]._replace(group=clips[first].group)
    return named


def _initial_subsets(
    clips: Sequence[Clip], sources: Sequence[Source], protocol: str, own_protocol: str, folds: int
) -> list[list[str]]:
    """Returns, for each split, every clip's subset before any is held out at random.

    The dataset's own subsets count only under its own protocol.
    """
    if protocol == own_protocol:
        return [list(subsets) for subsets in zip(*(clip.subsets for clip in clips), strict=True)]
    if protocol in K_FOLD:
        fold_of = assign_folds(clips, sources, folds)
        return [[TEST if each == fold else TRAIN for each in fold_of] for fold in range(folds)]
    return [[TRAIN] * len(clips)]


def _divided_files_note(
    clips: Sequence[Clip], segments: Sequence[Link], columns: Sequence[Sequence[str]]
) -> Iterator[str]:
    divided = {
        clips[file[0]].video
        for file in group_into_sources({row for link in segments for row in link}, segments)
        if any(len({subsets[row] for row in file} - {""}) > 1 for subsets in columns)
    }
    if divided:
        yield (
            f"Segments of {len(divided)} recording(s) are in more than one subset, because there "
            "are too few recordings to split or the given split divides them: "
            f"{shorten(', '.join(sorted(divided)), 200)}. Scores may be far lower on a new one."
        )


def _moves_note(
    clips: Sequence[Clip], stored: Mapping[int, str], subsets: Sequence[str]
) -> Iterator[str]:
    moves = [
        f"{clips[row].name} ({before} to {subsets[row]})"
        for row, before in stored.items()
        if subsets[row] not in (before, "")
    ]
    if moves:
        more = len(moves) - _MOST_MOVES_NAMED
        yield (
            f"{len(moves)} clip(s) moved to another subset, to keep each group, recording or set "
            f"of copies together: {', '.join(moves[:_MOST_MOVES_NAMED])}"
            f"{f' and {more} more' * (more > 0)}. Earlier scores are for another split."
        )


def _notes(clips: Sequence[Clip], one_scene: set[str], bridges: int) -> Iterator[str]:
    if one_scene:
        yield (
            f"Nearly all clips of {shorten(', '.join(sorted(one_scene)), 200)} show one scene, as "
            "from a fixed camera or one recording, so they were not split by scene. The score "
            "holds for that scene, and may be far lower in another."
        )
    if bridges:
        yield f"{bridges} new clip(s) resemble clips in two subsets, and are left out."
    by_footage = defaultdict(list)
    for clip in clips:
        by_footage[clip.footage].append(clip)
    if clashes := [each for each in by_footage.values() if len({c.stratum for c in each}) > 1]:
        examples = "; ".join(" and ".join(clip.name for clip in each) for each in clashes[:5])
        yield f"{len(clashes)} video(s) have the same bytes under two labels: {examples}."
