"""A user's own dataset: class folders, or train, val and test folders of class folders."""

import os

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.public.hmdb51_ucf101 import ucf_source
from actionmill.datasets.scan import Listing, folded
from actionmill.errors import InputError

SUBSET_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}


def folder_clips(listing: Listing) -> list[Clip]:
    folders = {path: path.split("/")[:-1] for path in listing.videos}
    # Folders that hold everything, as an unpacked archive leaves them, are no classes.
    depth = len(os.path.commonprefix([parts for parts in folders.values() if parts]))  # noqa: RUF071
    tops = {parts[depth] for parts in folders.values() if len(parts) > depth}
    sides = {top for top in tops if top.lower() in SUBSET_NAMES}
    # Among other names, `train` is a class like `bus`; with `test` or `val` it is a side.
    has_sides = len(sides) > 1
    if has_sides and tops != sides:
        raise InputError(
            f"{listing.root} has '{min(tops - sides)}' beside {' and '.join(sorted(sides))}. "
            "Move it into one of them, or out of the dataset."
        )
    clips, labels = [], dict[str, str]()
    for path, parts in folders.items():
        below = parts[depth + has_sides :]
        if not below:
            clips.append(Clip(path, None, "", ("",)))
            continue
        side = SUBSET_NAMES[parts[depth].lower()] if has_sides else TRAIN
        # train/Jump and test/jump are one class.
        label = labels.setdefault(folded(below[0]), below[0])
        clips.append(Clip(path, (label,), group_by_name(path, label), (side,)))
    return clips


def group_by_name(path: str, label: str) -> str:
    source = ucf_source(path)
    return f"{label}/{source}" if source else path
