"""Label format: a project or a CSV export of the VGG Image Annotator (VIA) 3."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row

NAME = "VIA"


class Entry(NamedTuple):
    where: str
    video: str
    times: list[float]  # none for the whole video, one for a moment, two for a segment
    values: dict[str, str]  # by attribute


def claims(file: LabelFile) -> bool:
    is_project = file.suffix == ".json" and ('"vid_list"' in file.head or '"aname"' in file.head)
    return is_project or file.has_header(_is_header)


def read_rows(file: LabelFile) -> Iterator[Row]:
    if file.suffix == ".json":
        project = file.read_json()
        attributes, entries = project["attribute"], list(_in_project(file, project))
    else:
        described = re.search(r"^# ATTRIBUTES? = (\{.*\})", file.head, re.MULTILINE)
        attributes, entries = json.loads(described[1]) if described else {}, list(_in_table(file))
    named = [entry._replace(values=dict(_named(entry.values, attributes))) for entry in entries]
    field = file.label_field({name for entry in named for name in entry.values})
    for where, written, times, values in (entry for entry in named if field in entry.values):
        video, label = file.find_video(written, where), values[field or ""]
        if len(times) == 1:
            yield file.point_event(where, video, label, times[0])
        else:
            yield file.row(where, video, label, *times[:2])


def _is_header(headings: list[str]) -> bool:
    return {"file list", "metadata"} <= set(headings)


def _in_project(file: LabelFile, project: dict[str, Any]) -> Iterator[Entry]:
    for key, each in project["metadata"].items():
        if not each.get("xy"):  # else it is a box on one frame
            source = project["file"][str(project["view"][str(each["vid"])]["fid_list"][0])]
            yield Entry(f"{file.path}, entry {key}", source["fname"], each["z"], each["av"])


def _in_table(file: LabelFile) -> Iterator[Entry]:
    for where, row in (each for table in file.tables(_is_header) for each in table.records()):
        if "temporal coordinates" in row:
            times = json.loads(row["temporal coordinates"])
        else:
            times = [float(row[f"temporal segment {edge}"]) for edge in ("start", "end")]
        if row.get("spatial coordinates", "[]") == "[]":
            videos = json.loads(row["file list"]) if "[" in row["file list"] else [row["file list"]]
            yield Entry(where, videos[0], times, json.loads(row["metadata"]))


def _named(values: dict[str, str], attributes: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """VIA stores the ids of an attribute and of its options. A new timeline is `_DEFAULT`."""
    for key, value in values.items():
        about = attributes.get(key, key)
        name, options = (
            (about, {}) if isinstance(about, str) else (about["aname"], about.get("options", {}))
        )
        chosen = str(value).split(",") if options else [str(value)]
        if label := ";".join(options.get(each, each) for each in chosen if each != "_DEFAULT"):
            yield name, label
