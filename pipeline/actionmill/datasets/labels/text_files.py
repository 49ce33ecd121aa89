"""Parses a text file of labels: a table with a header, or plain `path label` lines."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from actionmill.datasets.labels.rows import SUBSET_NAMES, Row
from actionmill.datasets.labels.video_paths import VideoFinder, looks_like_a_video
from actionmill.datasets.scan import Listing, fold_name
from actionmill.datasets.tables import NoHeader, read_table, read_text
from actionmill.errors import InputError

_COLUMNS = {
    "video": [
        *("video", "path", "file", "filename", "file name", "video path", "file path", "filepath"),
        *("video file", "video name", "clip", "clip name", "name", "video id", "id"),
    ],
    "label": ["label", "class", "action", "category", "activity", "class name", "labels", "tag"],
    "split": ["split", "subset", "set", "side", "partition"],
    "group": ["group", "group id"],
    "start": ["start", "start time", "time start", "start seconds", "start sec", "start s", "from"],
    "end": ["end", "end time", "time end", "end seconds", "end sec", "end s", "stop", "to"],
}
_LINE = re.compile(r"\"?(.+\.\w+)\"?[\s,;]+\"?([^\s,;\"].*?)\"?[\s,;]*")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d)?\d?)\s*s?")


def mentions_videos(path: Path) -> bool:
    """Whether the name of a video occurs near the start of the file."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return any(map(looks_like_a_video, re.split(r"[\s,;\"]", file.read(10_000))))


def parse_label_file(listing: Listing, file: str, subset: str = "") -> Iterator[Row]:
    """Yields the labelled rows of `file`. Those without a split of their own get `subset`."""
    path, finder = listing.root / file, VideoFinder(listing, file)
    try:
        numbered = list(read_table(path, _COLUMNS, required=["video", "label"]))
    except NoHeader:
        numbered = list(_parse_plain_lines(path))
        if not numbered:
            raise
    for line, cells in numbered:
        where = f"{path}, line {line}"
        if not cells["label"]:  # a row of totals or units, or a video that is yet to be labelled
            continue
        if not cells["video"]:
            raise InputError(f"{where} names no video. Fill it in, or remove the row.")
        if cells["split"] and cells["split"].lower() not in SUBSET_NAMES:
            raise InputError(f"{where}: the split is '{cells['split']}'. Write train, val or test.")
        start, end = (_parse_seconds(cells[name], f"{where}: {name}") for name in ("start", "end"))
        if end is not None and end <= (start or 0):
            raise InputError(f"{where}: the end, {end:g} s, is not after the start. Correct it.")
        yield Row(
            where,
            finder.find(cells["video"], where),
            " ".join(unicodedata.normalize("NFC", cells["label"]).split()),
            SUBSET_NAMES.get(cells["split"].lower(), subset),
            fold_name(cells["group"]),
            start or (None if end is None else 0.0),
            end,
        )


def _parse_plain_lines(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the number and cells of each `path label` line, in the form of `read_table`."""
    begun = False
    for number, line in enumerate(read_text(path).splitlines(), 1):
        found = _LINE.fullmatch(line.strip())
        if found and looks_like_a_video(found[1]):
            if re.search(r"[,;\t]|^\d+ +\d", found[2]):
                raise InputError(
                    f"{path}, line {number} has more than a video and one label. For more columns, "
                    "add a header: video, label, and any of split, group, start and end."
                )
            begun = True
            yield number, dict.fromkeys(_COLUMNS, "") | {"video": found[1], "label": found[2]}
        elif line.strip(" \t,;") and (begun or looks_like_a_video(line.strip(' \t,;"'))):
            raise InputError(f"{path}, line {number}: expected a video and its label. Correct it.")


def _parse_seconds(cell: str, where: str) -> float | None:
    if not cell:
        return None
    found = _TIME.fullmatch(unicodedata.normalize("NFKC", cell))
    if not found or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # 1,500 may be 1.5 or 1500
        raise InputError(f"{where} is '{cell}'. Write seconds, as 75.5, or a time, as 0:01:15.5.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return round(3600 * hours + 60 * minutes + seconds, 6)
