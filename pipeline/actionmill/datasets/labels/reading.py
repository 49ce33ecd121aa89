"""Reads all of a dataset's labels, from its files or its names, into one table."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path, PurePosixPath

from actionmill.datasets.clips import Clip
from actionmill.datasets.labels import class_folders, file_names, path_lists
from actionmill.datasets.labels.class_names import (
    ClassMap,
    map_classes,
    name_after_folders,
    name_classes,
    read_class_map,
)
from actionmill.datasets.labels.clock import Clock, open_clock
from actionmill.datasets.labels.formats import candidate_files, link_beside, read_file
from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row, build_clips
from actionmill.datasets.labels.subsets import EVAL, meaning_of_eval
from actionmill.datasets.labels.video_paths import VideoFinder
from actionmill.datasets.scan import Listing, fold_name
from actionmill.errors import InputError


@dataclass
class Labels:
    rows: list[Row] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # the format of each file that was read
    names: str = ""  # which names gave labels, if any did: those of folders or of files


def read_labelled_clips(listing: Listing) -> list[Clip]:
    """Returns the clips of a user's dataset, followed by the videos that have no label."""
    labels = read_labels(listing)
    clips = build_clips(labels.rows)
    labelled, nowhere = (
        {clip.video for clip in clips},
        ("",) * len(clips[0].subsets if clips else "1"),
    )
    # The empty group tells the index that no label file is to blame.
    return clips + [
        Clip(video, None, "" if labels.names == class_folders.NAME else video, nowhere)
        for video in listing.videos
        if video not in labelled
    ]


def read_labels(listing: Listing) -> Labels:
    labels, chosen = Labels(), listing.label_file
    if listing.settings.pattern and not chosen:
        labels.rows = list(file_names.read_rows(listing, listing.settings.pattern))
        labels.names = file_names.NAME
    elif not (chosen and chosen.is_dir()):
        with open_clock(listing) as clock:
            _read_files(listing, clock, labels)
            clock.check_fit(labels.rows)
    _complete_from_folders(listing, labels)
    if not any(row.subset for row in labels.rows):
        if labels.files and not (labels.names or chosen):
            _add_class_folders(listing, labels)
        subsets = class_folders.subsets_by_folder(listing.videos)
        labels.rows = [row._replace(subset=subsets.get(row.video, "")) for row in labels.rows]
    meant = meaning_of_eval({row.subset for row in labels.rows})
    rows = [row._replace(subset=meant) if row.subset == EVAL else row for row in labels.rows]
    is_mapped = listing.settings.classes or listing.settings.leave_out
    labels.rows = map_classes(rows, listing) if is_mapped else rows
    return labels


def chosen_labels(listing: Listing) -> Listing:
    """With the label file that the link beside the dataset's folder leads to."""
    link = link_beside(listing.root)
    if link.is_symlink() and not link.exists():
        raise InputError(f"{link} is a link to {link.readlink()}, which is not there. Correct it.")
    return replace(listing, label_file=link.resolve()) if link.exists() else listing


def _read_files(listing: Listing, clock: Clock, labels: Labels) -> None:
    names, chosen, root = candidate_files(listing), None, listing.root.resolve()
    if listing.label_file:
        path = listing.label_file.resolve()
        chosen = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        names = list(dict.fromkeys([chosen, *names]))
    if not names:
        return
    finder, maps, by_file = VideoFinder(listing), dict[str, ClassMap](), {}
    for file in (LabelFile(name, finder, clock) for name in names):
        if file.name != chosen and (classes := read_class_map(file)):
            maps[file.name] = classes
        elif chosen in (None, file.name) and (found := read_file(file)):
            labels.files[file.name], by_file[file.name] = found
            if not found[1] and (file.name == chosen or file.stem.lower() == "labels"):
                raise InputError(f"{file.path} labels no video. Fill in its column label.")
    rows = name_classes(_without_repeats(listing, by_file), maps)
    labels.rows = name_after_folders(rows) if path_lists.NAME in labels.files.values() else rows
    labels.files |= dict.fromkeys(maps, "class names")
    present = set(listing.videos)
    if rows and not any(row.video in present for row in rows):
        raise InputError(
            f"{rows[0].where}: '{rows[0].video}' is not in {listing.root}, nor is any other "
            f"labelled video. Write their names as they are there, such as {listing.videos[0]}."
        )


def _without_repeats(listing: Listing, by_file: dict[str, list[Row]]) -> list[Row]:
    """Refuses files that label one video differently, unless they give it different subsets."""
    by_video: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for name, rows in by_file.items():
        for row in (row for row in rows if row.label):
            by_video[row.video][name].append(row)
    repeated = set()
    for video, files in by_video.items():
        for (first, ours), (second, theirs) in combinations(files.items(), 2):
            subsets = [
                {(row.split, row.subset) for row in each if row.subset} for each in (ours, theirs)
            ]
            if all(subsets) and subsets[0] != subsets[1]:
                continue
            said = [{(fold_name(r.label), r.start, r.end) for r in each} for each in (ours, theirs)]
            if said[0] != said[1]:
                raise InputError(
                    f"{listing.root}: {first} and {second} label {video} differently. Choose one "
                    "with --labels, or move the other away."
                )
            says_less = not subsets[0] and (subsets[1] or theirs[0].group)
            repeated.add((first if says_less else second, video))
    return [
        row for name, rows in by_file.items() for row in rows if (name, row.video) not in repeated
    ]


def _add_class_folders(listing: Listing, labels: Labels) -> None:
    """A table of a few more clips must not hide the class folders that it lies beside."""
    if any(PurePosixPath(name).stem.lower() == "labels" for name in labels.files):
        return  # which stands for the whole dataset
    listed = {row.video: fold_name(row.label) for row in labels.rows}
    with suppress(InputError):  # folders that are no classes
        by_folder = list(class_folders.read_rows(listing))
        classes = set(listed.values())
        no_classes = {
            r.label for r in by_folder if r.video in listed and fold_name(r.label) not in classes
        }
        rest = [row for row in by_folder if row.video not in listed and row.label not in no_classes]
        if not {fold_name(row.label) for row in rest}.isdisjoint(classes):
            labels.rows, labels.names = [*labels.rows, *rest], class_folders.NAME


def _complete_from_folders(listing: Listing, labels: Labels) -> None:
    """Rows without a label take it from another row of their video, or else from its folder."""
    labelled, bare = [r for r in labels.rows if r.label], [r for r in labels.rows if not r.label]
    known = {fold_name(row.label) for row in labelled}
    by_video = defaultdict(list)
    for row in labelled:
        by_video[row.video].append(row)
    if not labelled:
        labelled, labels.names = list(class_folders.read_rows(listing)), class_folders.NAME
        by_video.update({row.video: [row] for row in labelled})
    completed = []
    for row in bare:
        folder = row.video.rpartition("/")[0].rpartition("/")[2]
        own = by_video[row.video] or [row._replace(label=folder)] * (fold_name(folder) in known)
        for each in own:
            placed = each._replace(subset=row.subset, split=row.split) if row.subset else each
            completed.append(placed._replace(where=row.where, group=row.group or each.group))
    superseded = {row.video for row in bare}
    regrouped = {row.video for row in bare if row.group or labels.names}
    labels.rows = completed + [
        row for row in labelled if row.video not in (regrouped if row.subset else superseded)
    ]


def check_label_file_exists(labels: Path | None) -> None:
    if labels and not labels.exists():
        raise InputError(f"There is no file {labels}. Give --labels a table of video and label.")
