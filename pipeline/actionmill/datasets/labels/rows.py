"""The one table that every label format is read into, and how its rows become clips."""

from collections import defaultdict
from typing import NamedTuple

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.public.hmdb51_ucf101 import parse_ucf_group
from actionmill.datasets.scan import fold_name
from actionmill.errors import InputError

SUBSET_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}


class Row(NamedTuple):
    where: str  # the file and line, for error messages
    video: str  # the path under the dataset's folder, as `VideoFinder.find` returns it
    label: str
    subset: str = ""  # TRAIN, VAL or TEST, if the format gives a split
    group: str = ""  # clips of one group stay in one subset
    start: float | None = None  # seconds; without `start` and `end` the clip is the whole video
    end: float | None = None


def build_clips(rows: list[Row]) -> list[Clip]:
    """Returns one clip for each video or segment. Refuses rows that contradict each other.

    A clip has several labels if semicolons separate them, or if its row is repeated.
    Labels that differ only in letter case become one class, under the commonest spelling.
    """
    spellings = defaultdict(list)
    for label in (label for row in rows for label in _labels_in(row)):
        spellings[fold_name(label)].append(label)
    labels = {key: max(sorted(set(each)), key=each.count) for key, each in spellings.items()}
    # Where the user has chosen test clips, a row without a subset is used nowhere.
    default_subset = "" if any(row.subset == TEST for row in rows) else TRAIN
    clips: dict[str, Clip] = {}
    for row in rows:
        own = sorted({labels[fold_name(label)] for label in _labels_in(row)})
        subset, group = row.subset or default_subset, row.group or _group_by_name(row.video, own[0])
        clip = Clip(row.video, tuple(own), group, (subset,), row.start, row.end)
        first = clips.setdefault(clip.name, clip)
        if first.labels == clip.labels and {*first.subsets, subset} == {VAL, TEST}:
            clips[clip.name] = clip._replace(subsets=(TEST,))  # PySlowFast's val is often its test
        elif first.subsets == clip.subsets and row.group in ("", first.group):
            clips[clip.name] = first._replace(labels=tuple(sorted({*(first.labels or ()), *own})))
        else:
            raise InputError(
                f"{row.where}: {clip.name} is already listed with another split or group. "
                "Keep one of its rows, and the lists of one split only."
            )
    return list(clips.values())


def _labels_in(row: Row) -> list[str]:
    return [label.strip() for label in row.label.split(";") if label.strip()] or [row.label]


def _group_by_name(video: str, label: str) -> str:
    source = parse_ucf_group(video)
    return f"{label}/{source}" if source else video
