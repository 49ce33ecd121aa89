"""Label format: lines of `path label` without a header, as in MMAction2, PySlowFast and UCF101."""

import re
from collections.abc import Iterator

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.tables import WORKBOOKS, read_sheets, read_text
from actionmill.errors import InputError

NAME = "a list"

_SEPARATOR = re.compile(r'"?[\s,;]+"?|"?$')
_LONGEST_NAME = 40  # in words
_SPLIT_NUMBER = re.compile(r"(?:list|split|fold)[_-]?(\d\d?)(?!\d)", re.IGNORECASE)
_HMDB_NAME = re.compile(r"(.+)_test_split\d")  # each class has a list, whose numbers are subsets
_HMDB_SUBSETS = {"1": "train", "2": "test"}


def claims(file: LabelFile) -> bool:
    if not file.is_table:
        return False
    lines = [line for line in file.head.split("\n")[:1000] if line.strip(" \t,;")]
    found = [parts for line in lines if (parts := _split(file, line))]
    if file.subset or file.is_meant_as_labels:
        return bool(found)
    labels = [label for _, label in found]
    return 2 * len(found) > len(lines) and 1 < len(set(labels)) < len(labels)


def read_rows(file: LabelFile) -> Iterator[Row]:
    """A line without a label only says which subset its video is in."""
    number_in_name, lines = _SPLIT_NUMBER.search(file.stem), list(_lines(file))
    split = int(number_in_name[1]) if number_in_name and file.subset else 1
    hmdb = _HMDB_NAME.fullmatch(file.stem)
    for where, written, label in lines:
        video = file.find_video(written, where)
        if hmdb and label in ("0", *_HMDB_SUBSETS):
            row = file.row(where, video, hmdb[1])._replace(subset=_HMDB_SUBSETS.get(label, ""))
            yield row._replace(split=split)
            continue
        if re.fullmatch(r"\d+ +\d+", label) and (file.clock.listing.root / video).is_dir():
            label = label.split()[1]  # MMAction2 puts the number of frames first
        has_more = re.search(r"[,;\t]|^[\d.:]+ +[\d.]| [\d.:]+ +[\d.:]+$", label)
        if has_more and not re.fullmatch(r"[^\d;\t]+, [^\d;\t]+", label):
            raise InputError(
                f"{where} has more than a video and one label. For more columns, add a header: "
                "video, label, and any of split, group, start and end."
            )
        if label or file.subset:
            yield file.row(where, video, label)._replace(split=split)


def _lines(file: LabelFile) -> Iterator[tuple[str, str, str]]:
    if file.suffix in WORKBOOKS:
        lines = ["\t".join(cells) for grid in read_sheets(file.path).values() for cells in grid]
    else:
        lines = read_text(file.path).split("\n")
    has_begun = False
    for number, line in enumerate(lines, 1):
        parts = _split(file, line)
        if not parts and line.strip(" \t,;"):
            # An id without an extension, whose video is missing, or else a title or a fault.
            missing = re.fullmatch(r"([\w./-]*\d[\w./-]*)(?:[\s,;]+(.+))?", line.strip())
            parts = (missing[1], missing[2] or "") if missing else None
            if not parts and has_begun:
                raise InputError(
                    f"{file.path}, line {number}: expected a video and its label. Correct it."
                )
        if parts:
            has_begun = True
            yield f"{file.path}, line {number}", *parts


def _split(file: LabelFile, line: str) -> tuple[str, str] | None:
    """The video and the rest of the line. The video's name may hold spaces and commas."""
    line = line.strip().removeprefix('"')
    for _, separator in zip(range(_LONGEST_NAME), _SEPARATOR.finditer(line), strict=False):
        if file.may_be_a_video(video := line[: separator.start()]):
            return video, line[separator.end() :].strip(' \t,;"')
    return None
