"""Label format: a list of `path label` lines for each subset, as in MMAction2 and PySlowFast."""

import re
from pathlib import PurePosixPath

from actionmill.datasets.labels import class_folders
from actionmill.datasets.labels.rows import SUBSET_NAMES, Row
from actionmill.datasets.labels.text_files import mentions_videos, parse_label_file
from actionmill.datasets.scan import Listing
from actionmill.datasets.tables import read_text
from actionmill.errors import InputError

_LIST = re.compile(
    rf"(?:.*[^a-z])?({'|'.join(SUBSET_NAMES)})(?:list)?(?:[^a-z].*)?\.(?:txt|csv|list)"
)
_CLASS_NAMES = re.compile(r"(label_?map.*|labels|class(es|_?names)?)\.txt")


def find_files(listing: Listing) -> list[str]:
    """A list has a subset in its name, and mentions videos."""
    return [
        path for path in listing.others if _subset_of(path) and mentions_videos(listing.root / path)
    ]


def read_rows(listing: Listing, files: list[str]) -> list[Row]:
    rows = [row for path in files for row in parse_label_file(listing, path, _subset_of(path))]
    if not rows:  # such as a competition's test.csv, whose labels are blank
        return list(class_folders.read_rows(listing, listing.videos))
    return _name_classes(listing, rows)


def _subset_of(path: str) -> str:
    found = _LIST.fullmatch(path.rpartition("/")[2].lower())
    return SUBSET_NAMES[found[1]] if found else ""


def _name_classes(listing: Listing, rows: list[Row]) -> list[Row]:
    """Replaces class numbers by the names in a label map, or else by the videos' folder names."""
    if not all(row.label.isdecimal() for row in rows):
        return rows
    maps = [p for p in listing.others if _CLASS_NAMES.fullmatch(p.rpartition("/")[2].lower())]
    if maps:
        lines = [line.strip() for line in read_text(listing.root / maps[0]).splitlines()]
        names = {str(number): name for number, name in enumerate(filter(None, lines))}
        if beyond := [row for row in rows if row.label not in names]:
            raise InputError(
                f"{beyond[0].where}: {maps[0]} names classes 0 to {len(names) - 1}, and not "
                f"{beyond[0].label}. Correct one of the two."
            )
    else:
        pairs = {(row.label, PurePosixPath(row.video).parent.name) for row in rows}
        names = dict(pairs)
        if not len(pairs) == len(names) == len(set(names.values()) - {""}):
            return rows
    return [row._replace(label=names[row.label]) for row in rows]
