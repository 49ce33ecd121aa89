"""Label format: ActivityNet's JSON, which THUMOS and other event datasets also use."""

from collections.abc import Iterator

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row

NAME = "ActivityNet"


def claims(file: LabelFile) -> bool:
    has_segments = '"annotations"' in file.head and '"segment"' in file.head
    return file.suffix == ".json" and (has_segments or '"taxonomy"' in file.head)


def read_rows(file: LabelFile) -> Iterator[Row]:
    content = file.read_json()
    for key, entry in content.get("database", content).items():
        where = f"{file.path}, video {key}"
        # The download scripts put v_ before a YouTube id.
        video = file.find_video(f"v_{key}" if file.is_a_video(f"v_{key}") else key, where)
        for annotation in entry.get("annotations", []):
            start, end = map(float, annotation["segment"])
            if end != start:  # the published file has a few empty segments
                subset = entry.get("subset", "")
                yield file.row(where, video, annotation["label"], start, end, subset=subset)
