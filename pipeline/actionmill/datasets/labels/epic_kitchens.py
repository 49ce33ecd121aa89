"""Label format: the CSV of EPIC-Kitchens. The class is the verb, unless another column is set."""

from collections.abc import Iterator

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.time_columns import parse_time
from actionmill.datasets.tables import plain_heading

NAME = "EPIC-Kitchens"

_TIMES = ("start timestamp", "stop timestamp")


def claims(file: LabelFile) -> bool:
    return file.has_header(_is_header)


def read_rows(file: LabelFile) -> Iterator[Row]:
    column = plain_heading(file.settings.columns.label or "verb")
    records = [each for table in file.tables(_is_header) for each in table.records()]
    for where, row in records if records and "verb" in records[0][1] else []:  # not the test table
        start, end = (parse_time(row[heading]) for heading in _TIMES)
        if start is None or end is None:
            raise ValueError(where)
        made = file.row(where, file.find_video(row["video id"], where), row[column], start, end)
        yield made._replace(synonyms=row.get(f"{column} class", ""))


def _is_header(headings: list[str]) -> bool:
    return {"video id", *_TIMES} <= set(headings) and not {"verb", "narration id"}.isdisjoint(
        headings
    )
