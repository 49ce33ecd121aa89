"""Label format: one labels.csv, with a row for each video or segment."""

import re
from collections.abc import Iterator

from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.text_files import mentions_videos, parse_label_file
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError

_NAME = re.compile(r"(?:.*/)?labels\.(csv|tsv|txt)(\.csv)?", re.DOTALL)


def find_files(listing: Listing) -> list[str]:
    """A labels.txt counts only if it mentions videos, since it may just list the classes."""
    return [
        path
        for path in listing.others
        if _NAME.fullmatch(path.lower())
        and (not path.lower().endswith("txt") or mentions_videos(listing.root / path))
    ]


def read_rows(listing: Listing, files: list[str]) -> Iterator[Row]:
    if len(files) > 1:
        raise InputError(f"{listing.root} has both {files[0]} and {files[1]}. Keep one.")
    return parse_label_file(listing, files[0])
