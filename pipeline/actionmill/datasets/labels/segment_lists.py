"""Label format: tab-separated segments without a header, as ELAN and Audacity export them.

A line holds the times, perhaps in several forms, then the label and perhaps the file's name.
"""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.time_columns import parse_time
from actionmill.datasets.tables import read_text
from actionmill.errors import InputError

NAME = "a list of segments"


def claims(file: LabelFile) -> bool:
    first = file.head.strip("\n").partition("\n")[0]
    return file.is_table and _parse(file, first) is not None


def read_rows(file: LabelFile) -> Iterator[Row]:
    for number, line in enumerate(read_text(file.path).split("\n"), 1):
        where = f"{file.path}, line {number}"
        if parsed := _parse(file, line):
            video, label, start, end = parsed
            yield file.row(where, file.find_video(video, where), label, start, end)
        elif line.strip():
            raise InputError(f"{where}: expected a start, an end and a label. Correct it.")


def _parse(file: LabelFile, line: str) -> tuple[str, str, float, float] | None:
    cells = [
        cell.strip(' "') for cell in (line.split("\t") if "\t" in line else line.split(None, 2))
    ]
    timed = [at for at, cell in enumerate(cells) if parse_time(cell) is not None]
    if len(timed) < 2 or timed[-1] == len(cells) - 1:
        return None
    label, *files = cells[timed[-1] + 1 :]
    if len(words := label.split()) > 1 and None not in map(parse_time, words):
        return None  # rows of numbers, such as boxes or joints
    named = (PureWindowsPath(each).stem for each in files)
    video = next(filter(file.is_a_video, named), file.own_video)
    # ELAN writes the start, the end and perhaps the duration, each in the same number of forms.
    times = [round(parse_time(cells[at]) or 0, 3) for at in timed]
    later = [each for each in times if each != times[0]]
    label = label or ("" if timed[0] == 0 else cells[0])  # the tier's name
    return (video, label, times[0], later[0]) if video and later and label else None
