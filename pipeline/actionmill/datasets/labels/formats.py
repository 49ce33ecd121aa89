"""A user's own dataset, labelled by a labels.csv, by `path label` lists, or by its folders."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.labels.class_folders import SUBSET_NAMES, folder_clips, group_by_name
from actionmill.datasets.labels.video_paths import Finder, looks_like_a_video
from actionmill.datasets.scan import Listing, folded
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
_TABLE = re.compile(r"labels\.(csv|tsv|txt)(\.csv)?")
_LIST = re.compile(
    rf"(?:.*[^a-z])?({'|'.join(SUBSET_NAMES)})(?:list)?(?:[^a-z].*)?\.(?:txt|csv|list)"
)
_CLASS_NAMES = re.compile(r"(label_?map.*|labels|class(es|_?names)?)\.txt")
_LINE = re.compile(r"\"?(.+\.\w+)\"?[\s,;]+\"?([^\s,;\"].*?)\"?[\s,;]*")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d)?\d?)\s*s?")


class Row(NamedTuple):
    where: str
    video: str
    label: str
    side: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None


def own_clips(listing: Listing) -> list[Clip]:
    names = {path: path.rpartition("/")[2].lower() for path in listing.others}
    tables = [path for path in names if _TABLE.fullmatch(names[path])]
    tables = [p for p in tables if not p.lower().endswith("txt") or _names_videos(listing.root / p)]
    if len(tables) > 1:
        raise InputError(f"{listing.root} has both {tables[0]} and {tables[1]}. Keep one.")
    if tables:
        return _clips(listing, list(_table_rows(listing, tables[0], "")))
    rows = [
        row
        for path, name in names.items()
        if (found := _LIST.fullmatch(name)) and _names_videos(listing.root / path)
        for row in _table_rows(listing, path, SUBSET_NAMES[found[1]])
    ]
    if not rows:
        return folder_clips(listing)
    return _clips(listing, _with_class_names(listing, rows))


def _names_videos(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return any(map(looks_like_a_video, re.split(r"[\s,;\"]", file.read(10_000))))


def _table_rows(listing: Listing, table: str, side: str) -> Iterator[Row]:
    path, finder = listing.root / table, Finder(listing, table)
    try:
        numbered = list(read_table(path, _COLUMNS, required=["video", "label"]))
    except NoHeader:
        numbered = list(_plain_lines(path))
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
        start, end = (_seconds(cells[name], f"{where}: {name}") for name in ("start", "end"))
        if end is not None and end <= (start or 0):
            raise InputError(f"{where}: the end, {end:g} s, is not after the start. Correct it.")
        yield Row(
            where,
            finder.find(cells["video"], where) or finder.beside(cells["video"]),
            " ".join(unicodedata.normalize("NFC", cells["label"]).split()),
            SUBSET_NAMES.get(cells["split"].lower(), side),
            folded(cells["group"]),
            start or (None if end is None else 0.0),
            end,
        )


def _plain_lines(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """A path and a label on each line, as MMAction2 and PySlowFast list them."""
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


def _seconds(cell: str, where: str) -> float | None:
    if not cell:
        return None
    found = _TIME.fullmatch(unicodedata.normalize("NFKC", cell))
    if not found or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # 1,500 may be 1.5 or 1500
        raise InputError(f"{where} is '{cell}'. Write seconds, as 75.5, or a time, as 0:01:15.5.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return round(3600 * hours + 60 * minutes + seconds, 6)


def _with_class_names(listing: Listing, rows: list[Row]) -> list[Row]:
    """Lists number their classes. A label map names them, or else the videos' folders may."""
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


def _clips(listing: Listing, rows: list[Row]) -> list[Clip]:
    spellings = defaultdict(list)
    for row in rows:
        spellings[folded(row.label)].append(row.label)
    labels = {key: max(sorted(set(each)), key=each.count) for key, each in spellings.items()}
    # Where the user has chosen test clips, a row without a side is used nowhere.
    default_side = "" if any(row.side == TEST for row in rows) else TRAIN
    clips: dict[str, Clip] = {}
    for row in rows:
        label = labels[folded(row.label)]
        group, sides = row.group or group_by_name(row.video, label), (row.side or default_side,)
        clip = Clip(row.video, (label,), group, sides, row.start, row.end)
        first = clips.setdefault(clip.name, clip)
        if first.label == label and {*first.subsets, *sides} == {VAL, TEST}:
            clips[clip.name] = clip._replace(subsets=(TEST,))  # PySlowFast's val is often its test
        elif first != clip:
            raise InputError(
                f"{row.where}: {clip.name} is already listed with another label, split or group. "
                "Keep one of its rows, and the lists of one split only."
            )
    listed = {row.video for row in rows}
    strays = [Clip(video, None, video, ("",)) for video in listing.videos if video not in listed]
    return [*clips.values(), *strays]
