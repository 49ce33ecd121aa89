"""Label format: the XML of one CVAT task, with tracks or with tags on frames."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from actionmill.datasets.labels.label_file import LabelFile
from actionmill.datasets.labels.rows import Row
from actionmill.errors import InputError

NAME = "CVAT"

Span = tuple[str, int, int]  # a label, its first frame, and the frame after its last


def claims(file: LabelFile) -> bool:
    return file.suffix == ".xml" and "<annotations" in file.head and "<meta" in file.head


def read_rows(file: LabelFile) -> Iterator[Row]:
    root, where = file.read_xml(), str(file.path)
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{where} holds a whole CVAT project. Export each of its tasks by itself.")
    names = [root.findtext(f"meta//{tag}", "") for tag in ("source", "task/name")]
    names += [file.own_video or "", file.path.parent.name]  # a job's export names no video
    video = file.find_video(next(filter(file.is_a_video, names), names[0]), where)
    every = re.search(r"\d+", root.findtext("meta//frame_filter", ""))
    step = int(every[0]) if every else 1
    spans = [span for track in root.iter("track") for span in _tracked(file, track, step)]
    tagged = list(_tagged(root, step))
    if len({span[1:] for span in tagged}) == 1 and tagged[0][2] - tagged[0][1] == step:
        # Tags on one frame are how a whole video is classified in CVAT.
        yield from (file.row(where, video, label) for label, _, _ in tagged)
        return
    for label, *frames in [*spans, *tagged]:
        yield file.row(where, video, label, *(file.clock.seconds_at(video, n) for n in frames))


def _tracked(file: LabelFile, track: Element, step: int) -> Iterator[Span]:
    """A track lasts until a shape is marked as outside. An attribute may hold its action."""
    attribute = file.settings.columns.label

    def label_of(shape: Element) -> str:
        if shape.get("outside") == "1":
            return ""
        values = {each.get("name"): each.text or "" for each in shape.iter("attribute")}
        return values.get(attribute, "") if attribute else track.attrib["label"]

    shapes = sorted((int(s.attrib["frame"]), label_of(s)) for s in track if "frame" in s.attrib)
    runs = [next(run) for _, run in groupby(shapes, key=lambda shape: shape[1])]
    ends = [frame for frame, _ in runs[1:]] + [frame + step for frame, _ in shapes[-1:]]
    return ((label, frame, end) for (frame, label), end in zip(runs, ends, strict=True) if label)


def _tagged(root: Element, step: int) -> Iterator[Span]:
    frames = defaultdict(set)
    for image in root.iter("image"):
        for tag in image.iter("tag"):
            frames[tag.attrib["label"]].add(int(image.attrib["id"]))
    for tag in root.findall("tag"):
        frames[tag.attrib["label"]].add(int(tag.attrib["frame"]))
    for label, own in frames.items():
        starts = sorted(frame for frame in own if frame - step not in own)
        ends = sorted(frame + step for frame in own if frame + step not in own)
        yield from ((label, start, end) for start, end in zip(starts, ends, strict=True))
