"""Kinetics-400, from its annotation tables."""

import re
from collections.abc import Iterator
from pathlib import Path

from actionmill.datasets.clips import TEST, TRAIN, Clip
from actionmill.datasets.public.split_lists import KINETICS_LISTS
from actionmill.datasets.scan import Listing
from actionmill.datasets.tables import read_tables
from actionmill.errors import InputError

_SUBSETS = {"train": TRAIN, "val": TEST}  # papers report on val; the test table has no labels
_ID_LENGTH = 11
_ID = re.compile(rf"[\w-]{{{_ID_LENGTH}}}", re.ASCII)


def read_kinetics400(listing: Listing) -> list[Clip]:
    """Returns a clip for each file, since the files are already cut to the annotated segment."""
    # The better copies come last, and so take the place of the corrupted ones.
    ranked = sorted(listing.videos, key=lambda path: "replacement" in path.lower())
    files = {path.rpartition("/")[2][:_ID_LENGTH]: path for path in ranked}
    clips: dict[str, Clip] = {}
    for name, subset in _SUBSETS.items():
        for table, _ in KINETICS_LISTS[name].require(listing):
            for where, label, youtube_id in _rows(table):
                path = files.get(youtube_id, f"{name}/{youtube_id}.mp4")
                clip = Clip(path, (label,), youtube_id, (subset,))
                if clips.setdefault(youtube_id, clip) != clip:
                    raise InputError(
                        f"{where}: {youtube_id} is already listed with another "
                        "label or subset. Remove one of its rows."
                    )
    listed = {clip.video for clip in clips.values()}
    unlisted = [Clip(path, None, "", ("",)) for path in listing.videos if path not in listed]
    return [*clips.values(), *unlisted]


def is_header(headings: list[str]) -> bool:
    return {"label", "youtube id"} <= set(headings)


def _rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """The place, label and YouTube id of each row below the header."""
    tables = list(read_tables(path, is_header))
    if not tables:
        raise InputError(
            f"{path} has no header with the columns label and youtube_id. Download it again."
        )
    for where, row in tables[0].records():
        label, youtube_id = row["label"], row["youtube id"]
        if not label or not _ID.fullmatch(youtube_id):
            raise InputError(
                f"{where}: expected a label and a YouTube id of {_ID_LENGTH} "
                f"characters, but found {label[:40]!r} and {youtube_id[:40]!r} "
                "(spreadsheets spoil ids that start with '-'). Download the file again."
            )
        yield where, label, youtube_id
