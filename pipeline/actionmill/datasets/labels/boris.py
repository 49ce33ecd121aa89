"""Label format: a BORIS project, or its export of aggregated or tabular events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.labels.time_columns import parse_time
from actionmill.errors import InputError

NAME = "BORIS"

_MEDIA = ("media file name", "media file path", "media file")


class Mark(NamedTuple):
    """A point event, or the start or the stop of a state event."""

    where: str
    observation: str
    video: str
    subject: str
    behavior: str
    seconds: float
    is_point: bool


def claims(file: LabelFile) -> bool:
    return file.suffix == ".boris" or file.has_header(_is_header)


def read_rows(file: LabelFile) -> Iterator[Row]:
    marks = _in_project(file) if file.suffix == ".boris" else _in_table(file)
    begun: dict[tuple[str, ...], Mark] = {}
    for mark in _of_single_videos(marks):
        video, key = file.find_video(mark.video, mark.where), mark[1:5]
        if mark.is_point:
            yield file.point_event(mark.where, video, mark.behavior, mark.seconds)
        elif start := begun.pop(key, None):
            yield file.row(start.where, video, mark.behavior, start.seconds, mark.seconds)
        else:
            begun[key] = mark
    for mark in begun.values():
        raise InputError(
            f"{mark.where}: '{mark.behavior}' starts and never stops. Correct it in BORIS, with "
            "Fix unpaired events."
        )


def _is_header(headings: list[str]) -> bool:
    has_times = "time" in headings or {"start", "stop"} <= set(headings)
    return has_times and "behavior" in headings and not set(_MEDIA).isdisjoint(headings)


def _in_table(file: LabelFile) -> Iterator[Mark]:
    for where, row in (each for table in file.tables(_is_header) for each in table.records()):
        video = next(row[heading] for heading in _MEDIA if heading in row)
        cells = [row["start"], row["stop"]] if "stop" in row else [row["time"]]
        kind = row.get("status") or row.get("behavior type", "")
        is_point = kind.upper() == "POINT" or cells[1:] == cells[:1]
        for cell in (cells[:1] if is_point else cells) if row["behavior"] else []:
            # BORIS writes three decimals, so a comma before them is a decimal comma.
            if (seconds := parse_time(cell.replace(",", "."))) is None:
                raise InputError(f"{where}: the time is '{cell}'. Export it again, in seconds.")
            seconds -= float(row.get("time offset", "").replace(",", ".") or 0)
            about = row.get("observation id", video), video, row.get("subject", ""), row["behavior"]
            yield Mark(where, *about, seconds, is_point)


def _in_project(file: LabelFile) -> Iterator[Mark]:
    project = file.read_json()
    points = {
        each["code"] for each in project["behaviors_conf"].values() if "Point" in each["type"]
    }
    for name, observation in project["observations"].items():
        where, offset = f"{file.path}, observation {name}", observation.get("time offset", 0)
        for seconds, subject, behavior, *_ in sorted(observation["events"], key=lambda e: e[0]):
            for video in (observation["file"] or {}).get("1", []):
                yield Mark(
                    where, name, video, subject, behavior, seconds - offset, behavior in points
                )


def _of_single_videos(marks: Iterable[Mark]) -> Iterator[Mark]:
    """The clock of an observation runs on through all its files, so it is no file's own."""
    videos = defaultdict(set)
    for mark in marks:
        videos[mark.observation].add(mark.video)
        if len(videos[mark.observation]) > 1:
            raise InputError(
                f"{mark.where}: the observation '{mark.observation}' runs through several videos. "
                "Make an observation for each video."
            )
        yield mark
