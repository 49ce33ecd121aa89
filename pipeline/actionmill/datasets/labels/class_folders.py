"""Label format: a folder for each class, optionally inside train, val and test folders."""

import os
from collections.abc import Iterator

from actionmill.datasets.labels.rows import SUBSET_NAMES, Row
from actionmill.datasets.scan import Listing, fold_name
from actionmill.errors import InputError


def find_files(listing: Listing) -> list[str]:
    """The labels are in the videos' own paths."""
    return listing.videos


def read_rows(listing: Listing, files: list[str]) -> Iterator[Row]:
    folders = {path: path.split("/")[:-1] for path in files}
    # Folders that hold everything, as an unpacked archive leaves them, are no classes.
    depth = len(os.path.commonprefix([parts for parts in folders.values() if parts]))  # noqa: RUF071
    tops = {parts[depth] for parts in folders.values() if len(parts) > depth}
    subsets = {top for top in tops if top.lower() in SUBSET_NAMES}
    # Among other names, `train` is a class like `bus`; with `test` or `val` it is a subset.
    has_subsets = len(subsets) > 1
    if has_subsets and tops != subsets:
        raise InputError(
            f"{listing.root} has '{min(tops - subsets)}' beside {' and '.join(sorted(subsets))}. "
            "Move it into one of them, or out of the dataset."
        )
    labels: dict[str, str] = {}
    for path, parts in folders.items():
        if below := parts[depth + has_subsets :]:
            # train/Jump and test/jump are one class, named as in the first path.
            label = labels.setdefault(fold_name(below[0]), below[0])
            subset = SUBSET_NAMES[parts[depth].lower()] if has_subsets else ""
            yield Row(f"{listing.root}/{path}", path, label, subset)
