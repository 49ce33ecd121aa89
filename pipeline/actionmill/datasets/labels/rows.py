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

    Labels that differ only in letter case become one class, under the commonest spelling.
    """
    spellings = defaultdict(list)
    for row in rows:
        spellings[fold_name(row.label)].append(row.label)
    labels = {key: max(sorted(set(each)), key=each.count) for key, each in spellings.items()}
    # Where the user has chosen test clips, a row without a subset is used nowhere.
    default_subset = "" if any(row.subset == TEST for row in rows) else TRAIN
    clips: dict[str, Clip] = {}
    for row in rows:
        label, subset = labels[fold_name(row.label)], row.subset or default_subset
        group = row.group or _group_by_name(row.video, label)
        clip = Clip(row.video, (label,), group, (subset,), row.start, row.end)
        first = clips.setdefault(clip.name, clip)
        if first.labels == clip.labels and {*first.subsets, subset} == {VAL, TEST}:
            clips[clip.name] = clip._replace(subsets=(TEST,))  # PySlowFast's val is often its test
        elif first != clip:
            raise InputError(
                f"{row.where}: {clip.name} is already listed with another label, split or group. "
                "Keep one of its rows, and the lists of one split only."
            )
    return list(clips.values())


def _group_by_name(video: str, label: str) -> str:
    source = parse_ucf_group(video)
    return f"{label}/{source}" if source else video
