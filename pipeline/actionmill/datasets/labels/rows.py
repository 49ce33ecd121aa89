"""The one table that every label format is read into, and how its rows become clips."""

import unicodedata
from collections import Counter, defaultdict
from typing import NamedTuple

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.public.hmdb51_ucf101 import parse_ucf_group
from actionmill.datasets.scan import fold_name
from actionmill.errors import InputError


class Row(NamedTuple):
    where: str  # the file and line, for error messages
    video: str  # the path under the dataset's folder
    label: (
        str  # several have semicolons between them; empty if the row only gives a subset or group
    )
    subset: str = ""  # TRAIN, VAL or TEST, if the format gives a split
    group: str = ""  # clips of one group stay in one subset
    start: float | None = None  # seconds; without `start` and `end` the clip is the whole video
    end: float | None = None
    split: int = 1  # which split `subset` belongs to, where lists give several
    synonyms: str = ""  # a key that labels of one meaning share, such as "take" and "pick up"
    timed_by: str = ""  # the columns that the times come from, for error messages

    @property
    def labels(self) -> list[str]:
        return [label.strip() for label in self.label.split(";") if label.strip()] or [self.label]


def build_clips(rows: list[Row]) -> list[Clip]:
    """Returns one clip for each video or segment. Refuses rows that contradict each other.

    A clip has several labels if semicolons separate them, or if its row is repeated.
    Labels that differ only in letter case become one class, under the commonest spelling.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label in (label for row in rows for label in row.labels):
        spellings[_spelling_key(label)][label] += 1
    labels = {key: max(sorted(each), key=each.__getitem__) for key, each in spellings.items()}
    # Where the user has chosen training and test clips, a row without a subset is used nowhere.
    default_subset = "" if {TRAIN, TEST} <= {row.subset for row in rows} else TRAIN
    splits = sorted({row.split for row in rows})
    clips: dict[str, Clip] = {}
    subsets: dict[tuple[str, int], str] = {}
    for row in rows:
        own = sorted({labels[_spelling_key(label)] for label in row.labels})
        subset, group = row.subset or default_subset, row.group or _group_by_name(row.video, own[0])
        clip = Clip(row.video, tuple(own), group, (), row.start, row.end)
        first, before = (
            clips.setdefault(clip.name, clip),
            subsets.setdefault((clip.name, row.split), subset),
        )
        if first.labels == clip.labels and {before, subset} == {VAL, TEST}:
            subsets[clip.name, row.split] = TEST  # PySlowFast's val is often its test
        elif before == subset and row.group in ("", first.group):
            clips[clip.name] = first._replace(labels=tuple(sorted({*(first.labels or ()), *own})))
        else:
            raise InputError(
                f"{row.where}: {clip.name} is already listed with another split or group. "
                "Keep one of its rows."
            )
    return [
        clip._replace(subsets=tuple(subsets.get((name, split), default_subset) for split in splits))
        for name, clip in clips.items()
    ]


def _spelling_key(label: str) -> str:
    return fold_name(unicodedata.normalize("NFKC", label))  # as for full-width letters


def _group_by_name(video: str, label: str) -> str:
    source = parse_ucf_group(video) or parse_ucf_group(f"{video}.frames")
    return f"{label}/{source}" if source else video
