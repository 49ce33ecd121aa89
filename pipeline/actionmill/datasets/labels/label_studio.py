"""Label format: Label Studio's JSON export, with choices or with labels on the timeline."""

from collections.abc import Iterator
from typing import Any

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.errors import InputError

NAME = "Label Studio"

Json = dict[str, Any]


def claims(file: LabelFile) -> bool:
    is_full = '"annotations"' in file.head and '"result"' in file.head
    return file.suffix == ".json" and (is_full or '"timelinelabels"' in file.head)


def read_rows(file: LabelFile) -> Iterator[Row]:
    tasks = file.read_json()
    tasks = tasks if isinstance(tasks, list) else [tasks]
    results = [each for task in tasks for annotation in _annotations(task) for each in annotation]
    # Beside a timeline, choices describe a region or the recording's quality.
    kinds = {"timelinelabels", "labels"} & {
        key for each in results for key in each.get("value", ())
    } or {"choices"}
    field = file.label_field(
        {each.get("from_name", "") for each in results if kinds & each.get("value", {}).keys()}
    )
    for task in tasks:
        where = f"{file.path}, task {task.get('id')}"
        values = [each for each in task.get("data", task).values() if isinstance(each, str)]
        named = [*filter(file.is_a_video, values), *filter(file.may_be_a_video, values), ""]
        video = file.find_video(named[0], where)
        versions = [
            [
                row
                for each in annotation
                if kinds & each.get("value", {}).keys() and each.get("from_name", "") == field
                for row in _rows(file, where, video, each["value"])
            ]
            for annotation in _annotations(task)
        ]
        if len({frozenset(rows) for rows in versions if rows}) > 1:
            raise InputError(
                f"{where} has annotations that disagree. In Label Studio, mark one as the ground "
                "truth or delete the others, and export again."
            )
        yield from next(filter(None, versions), [])


def _annotations(task: Json) -> list[list[Json]]:
    """The results of each annotation that counts. A model's predictions do not."""
    if "annotations" not in task:  # JSON-MIN keeps only the values
        lists = {name: each for name, each in task.items() if isinstance(each, list)}
        values = [(name, v) for name, each in lists.items() for v in each if "timelinelabels" in v]
        return [[{"from_name": name, "value": v} for name, v in values]]
    done = [each for each in task["annotations"] if not each.get("was_cancelled")]
    return [each["result"] for each in [e for e in done if e.get("ground_truth")] or done]


def _rows(file: LabelFile, where: str, video: str, value: Json) -> Iterator[Row]:
    for label in value.get("choices", []):
        yield file.row(where, video, label)
    for label in value.get("labels", []):
        yield file.row(where, video, label, value["start"], value["end"])
    for label in value.get("timelinelabels", []):
        for frames in value["ranges"]:
            # Its player counts frames from 1 at a fixed rate, and a range includes both ends.
            fps = file.clock.fps(video)
            yield file.row(
                where,
                video,
                label,
                max(0, int(frames["start"]) - 1) / fps,
                int(frames["end"]) / fps,
            )
