"""Finds a dataset's label files, and chooses the reader for each.

To add a format, write a module in this package with the members of `LabelFormat`, and add its name
to `FORMATS`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from actionmill.datasets.labels.label_file import TEXT_SUFFIXES, LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.scan import Listing
from actionmill.datasets.tables import WORKBOOKS
from actionmill.errors import InputError

# The first format that claims a file reads it, so the general ones come last.
FORMATS = (
    "label_studio",
    "cvat",
    "via",
    "boris",
    "elan",
    "activitynet",
    "kinetics",
    "charades",
    "epic_kitchens",
    "json_records",
    "label_table",
    "segment_lists",
    "path_lists",
)

_READABLE = (*TEXT_SUFFIXES, *WORKBOOKS, ".json", ".jsonl", ".xml", ".eaf", ".boris")
_ONLY_NOTICED = (
    ".yaml",
    ".yml",
    ".names",
    ".pbtxt",
    ".pkl",
    ".pickle",
    ".mat",
    ".parquet",
    ".numbers",
)
_NOTES = re.compile(r"readme|licen[sc]e|changelog|notes|md5|sha\d|checksum|^~\$", re.IGNORECASE)
_ENOUGH_VIDEOS_NAMED = 20


class LabelFormat(Protocol):
    NAME: str  # as `actionmill check` shows it

    def claims(self, file: LabelFile) -> bool:
        """Whether the file is in this format."""

    def read_rows(self, file: LabelFile) -> Iterable[Row]:
        """Returns a row for each labelled clip. Raises `InputError` for a bad one."""


def link_beside(dataset_folder: Path) -> Path:
    """The link that `actionmill train --labels` makes, outside the videos' own folder."""
    return Path(f"{dataset_folder}.labels")


def candidate_files(listing: Listing) -> list[str]:
    """The files under the dataset's folder that may hold labels or class names."""
    ignored = [pattern.lower() for pattern in listing.settings.ignore]
    return [
        path
        for path in listing.others
        if Path(path).suffix.lower() in (*_READABLE, *_ONLY_NOTICED)
        and not _NOTES.match(Path(path).name)
        and not any(fnmatch(f"/{path.lower()}", f"*/{pattern}") for pattern in ignored)
        and (listing.root / path).is_file()
    ]


def read_file(file: LabelFile) -> tuple[str, list[Row]] | None:
    """Returns the name of a file's format and its rows; None if it holds no labels."""
    for name in FORMATS:
        reader = cast(LabelFormat, import_module(f"{__package__}.{name}"))
        if reader.claims(file):
            try:
                return reader.NAME, list(reader.read_rows(file))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"{file.path} looks like {reader.NAME} but cannot be read as that "
                    f"({type(error).__name__}: {error}). Export it again, or use a table."
                ) from None
    if _looks_like_labels(file):
        raise InputError(
            f"{file.path} looks like labels, but it is in no known format, and has no header with "
            "the columns video and label. Add one, or choose the labels with --labels. If the file "
            f"holds none, list it under {file.setting('ignore')}."
        )
    return None


def _looks_like_labels(file: LabelFile) -> bool:
    """By its name, or because it names many videos beside words that repeat, as classes do."""
    if file.is_meant_as_labels or file.path.name.lower() == "metadata.parquet":
        return True
    if file.own_video:
        return bool(re.search(r"""["<](label|action|class)\w*[">]""", file.head, re.IGNORECASE))
    named = [token for token in file.tokens if file.is_a_video(token) and not token.isdecimal()]
    enough = max(3, min(_ENOUGH_VIDEOS_NAMED, len(file.clock.listing.videos) / 2))
    others = Counter(file.tokens) - Counter(named)
    return len(set(named)) >= enough and any(1 < count < len(named) for count in others.values())
