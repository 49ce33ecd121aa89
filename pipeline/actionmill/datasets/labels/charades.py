"""Label format: Charades' CSV, whose `actions` cell has a class and two times per segment."""

from collections.abc import Iterator

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row

NAME = "Charades"


def claims(file: LabelFile) -> bool:
    return file.has_header(_is_header)


def read_rows(file: LabelFile) -> Iterator[Row]:
    for where, row in (each for table in file.tables(_is_header) for each in table.records()):
        video = file.find_video(row["id"], where)
        for action in filter(str.strip, row["actions"].split(";")):
            code, start, end = action.split()
            if float(end) > float(start):  # the published file has a few that end too early
                times = float(start), float(end)
                yield file.row(where, video, code, *times, group=row.get("subject", ""))


def _is_header(headings: list[str]) -> bool:
    return {"id", "actions"} <= set(headings) and not {"subject", "length"}.isdisjoint(headings)
