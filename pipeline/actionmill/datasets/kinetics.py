"""Kinetics-400, from its annotation tables."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from actionmill.datasets.clips import TEST, TRAIN, Clip
from actionmill.datasets.lists import KINETICS_LISTS
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError

_SIDES = {"train": TRAIN, "val": TEST}  # papers report on val; the test table has no labels
_ID_LENGTH = 11
_ID = re.compile(rf"[\w-]{{{_ID_LENGTH}}}", re.ASCII)
_HEADER = re.compile(r"youtube[_ ]id", re.IGNORECASE)


def kinetics400_clips(listing: Listing) -> list[Clip]:
    """The files are already cut to the annotated ten seconds, so a clip is a whole file."""
    # The better copies come last, and so take the place of the corrupted ones.
    ranked = sorted(listing.videos, key=lambda path: "replacement" in path.lower())
    files = {path.rpartition("/")[2][:_ID_LENGTH]: path for path in ranked}
    clips: dict[str, Clip] = {}
    for subset, side in _SIDES.items():
        for table, _ in KINETICS_LISTS[subset].require(listing):
            for line, label, youtube_id in _rows(table):
                path = files.get(youtube_id, f"{subset}/{youtube_id}.mp4")
                clip = Clip(path, label, youtube_id, (side,))
                if clips.setdefault(youtube_id, clip) != clip:
                    raise InputError(
                        f"{table}, line {line}: {youtube_id} is already listed with another "
                        "label or side. Remove one of its rows."
                    )
    claimed = {clip.video for clip in clips.values()}
    strays = [Clip(path, "", "", ("",)) for path in listing.videos if path not in claimed]
    return [*clips.values(), *strays]


def _rows(table: Path) -> Iterator[tuple[int, str, str]]:
    """The line number, label and YouTube id of each row below the header."""
    lines = table.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    start = next((number for number, line in enumerate(lines) if _HEADER.search(line)), len(lines))
    delimiter = max(",;\t|", key="".join(lines[start : start + 1]).count)
    rows = csv.DictReader(lines[start:], restval="", delimiter=delimiter, skipinitialspace=True)
    rows.fieldnames = [name.strip().lower().replace(" ", "_") for name in rows.fieldnames or []]
    if not {"label", "youtube_id"} <= set(rows.fieldnames):
        raise InputError(
            f"{table} has no header with the columns label and youtube_id, in UTF-8. "
            "Save it as CSV UTF-8, or download it again."
        )
    try:
        for row in rows:
            # An apostrophe in front is how a spreadsheet keeps an id like -abc as text.
            label, youtube_id = row["label"].strip(), row["youtube_id"].strip().removeprefix("'")
            if not label and not youtube_id:
                continue
            if not label or not _ID.fullmatch(youtube_id):
                raise csv.Error(
                    f"expected a label and a YouTube id of {_ID_LENGTH} characters, but found "
                    f"{label[:40]!r} and {youtube_id[:40]!r} (spreadsheets spoil ids that start "
                    "with '-')"
                )
            yield start + rows.line_num, label, youtube_id
    except csv.Error as error:
        raise InputError(
            f"{table}, line {start + rows.line_num}: {error}. "
            "Correct the line or download the file again."
        ) from None
