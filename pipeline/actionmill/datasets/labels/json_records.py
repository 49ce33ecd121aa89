"""Label format: JSON or JSON Lines with an object for each clip, or one that maps videos to labels.

Hugging Face's metadata.jsonl and Something-Something's files are of this kind.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from actionmill.datasets.labels import label_table
from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.datasets.tables import Table

NAME = "JSON records"


def claims(file: LabelFile) -> bool:
    if file.suffix not in (".json", ".jsonl") or file.own_video:
        return False
    return any(map(file.may_be_a_video, file.tokens)) and bool(_records(file))


def read_rows(file: LabelFile) -> Iterator[Row]:
    records = _records(file)
    for record in (each for each in records if "template" in each):
        # In Something-Something the class is the template, and `label` describes the one clip.
        record["label"] = re.sub(r"[][]", "", record.pop("template"))
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [
        (f"entry {number}", [_as_cell(record.get(key)) for key in keys])
        for number, record in enumerate(records, 1)
    ]
    return label_table.rows_of(file, Table(str(file.path), keys, rows))


def _records(file: LabelFile) -> list[dict[str, Any]]:
    """Empty unless all values are plain. Nested ones may hold segments, which would be lost."""
    content = file.read_json()
    if isinstance(content, dict) and any(map(file.may_be_a_video, content)):
        content = [
            {"video": video, **(value if isinstance(value, dict) else {"label": value})}
            for video, value in content.items()
        ]
    if not isinstance(content, list) or not all(isinstance(each, dict) for each in content):
        return []
    for record in content:
        if isinstance(record.get("segment"), list) and len(record["segment"]) == 2:
            record["start"], record["end"] = record.pop("segment")
    values = (value for record in content for value in record.values())
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [] if any(isinstance(item, dict | list) for item in items) else content


def _as_cell(value: object) -> str:
    if isinstance(value, list):
        return ";".join(map(_as_cell, value))
    return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)
