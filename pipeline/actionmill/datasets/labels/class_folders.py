"""Labels in folder names: a folder for each class, with subset folders above or below it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from actionmill.datasets.clips import TRAIN
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.subsets import subset_named, subset_within
from actionmill.datasets.scan import Listing, fold_name
from actionmill.errors import InputError

NAME = "class folders"


def read_rows(listing: Listing) -> Iterator[Row]:
    folders = _folders_of(listing.videos)
    level, subsets = _subset_folders(folders)
    tops = {parts[0] for parts in folders.values() if parts}
    if level == 0 and (stray := tops - subsets.keys()):
        raise InputError(
            f"{listing.root} has '{min(stray)}' beside {' and '.join(sorted(subsets))}. "
            "Move it into one of them, or out of the dataset."
        )
    below = {path: _without(parts, level, subsets) for path, parts in folders.items()}
    depth = _shared_depth(below) if level == 0 else 0  # as in train/videos/jump
    labels: dict[str, str] = {}
    for path, parts in folders.items():
        subset = subsets.get(parts[level], "") if level is not None and len(parts) > level else ""
        names = below[path][depth:] or ([_class_within(parts[0])] if subset else [])
        if names and names[0]:
            # train/Jump and test/jump are one class, named as in the first path.
            label = labels.setdefault(fold_name(names[0]), names[0])
            yield Row(f"{listing.root}/{path}", path, label, subset)


def subsets_by_folder(videos: list[str]) -> dict[str, str]:
    """The subset of each video that lies in a subset's folder."""
    folders = _folders_of(videos)
    level, subsets = _subset_folders(folders)
    if level is None:
        return {}
    return {
        path: subsets.get(parts[level], "") for path, parts in folders.items() if len(parts) > level
    }


def _folders_of(videos: list[str]) -> dict[str, list[str]]:
    """Folders that hold everything, as an unpacked archive leaves them, are left out."""
    folders = {path: path.split("/")[:-1] for path in videos}
    depth = _shared_depth(folders)
    return {path: parts[depth:] for path, parts in folders.items()}


def _shared_depth(folders: dict[str, list[str]]) -> int:
    return len(os.path.commonprefix([parts for parts in folders.values() if parts]))  # noqa: RUF071


def _without(parts: list[str], level: int | None, subsets: dict[str, str]) -> list[str]:
    return [part for at, part in enumerate(parts) if at != level or part not in subsets]


def _subset_folders(folders: dict[str, list[str]]) -> tuple[int | None, dict[str, str]]:
    """The depth at which folders name subsets, and the subset of each name there."""
    by_level = defaultdict(set)
    for parts in folders.values():
        for level, name in enumerate(parts):
            by_level[level].add(name)
    for level, names in sorted(by_level.items()):
        sure = {name: subset for name in names if (subset := subset_named(name))}
        longer = {name: subset_within(name) for name in names}
        kinds, rests = set(longer.values()), {fold_name(_class_within(name)) for name in names}
        # mine_train beside mine_test are subsets; `train station` beside `test drive` are not.
        if "" not in kinds and len(kinds) > 1 and len(rests) < len(names):
            return level, longer
        # Among other names, `train` is a class like `bus`; with `test` or `val` it is a subset.
        if len(set(sure.values())) > 1:
            return level, sure
        is_in_all = all(len(parts) > level and parts[level] in sure for parts in folders.values())
        if level and sure and TRAIN not in sure.values() and not is_in_all:
            return level, sure
    return None, {}


def _class_within(name: str) -> str:
    """`jump` of jump_train."""
    words = re.split(r"([\W_]+)", name)
    return (
        "".join(word for word in words if not subset_within(word)).strip(" _-.")
        if not subset_named(name)
        else ""
    )
