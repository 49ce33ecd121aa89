"""Label format: Kinetics' CSV, for clips that are cut already or for whole videos."""

from collections.abc import Iterator

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row

NAME = "Kinetics"


def claims(file: LabelFile) -> bool:
    return file.has_header(_is_header)


def read_rows(file: LabelFile) -> Iterator[Row]:
    for where, row in (each for table in file.tables(_is_header) for each in table.records()):
        if not row.get("label"):  # as in the test table
            continue
        key, start, end = row["youtube id"], float(row["time start"]), float(row["time end"])
        cut = f"{key}_{int(start):06}_{int(end):06}"
        video = file.find_video(cut if file.is_a_video(cut) else key, where)
        is_cut = file.is_a_video(cut) or file.clock.length(video) < end - start + 1
        times = () if is_cut else (start, end)
        yield file.row(where, video, row["label"], *times, subset=row.get("split", ""), group=key)


def _is_header(headings: list[str]) -> bool:
    return {"youtube id", "time start", "time end"} <= set(headings)
