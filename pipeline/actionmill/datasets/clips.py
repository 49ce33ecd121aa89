"""The record of one clip: a whole video or a segment of it, with its labels and subsets."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from actionmill.errors import InputError

TRAIN, VAL, TEST = "train", "val", "test"
UNOPENABLE = "unopenable"  # in place of the digest of a file that cannot be read


class Clip(NamedTuple):
    video: str  # the path under the dataset's folder
    labels: tuple[str, ...] | None  # its classes: empty for background, None if unlabelled
    group: str  # clips cut from one source share it; empty if the path fits no class folder
    subsets: tuple[str, ...]  # for each split: train, val, test or empty
    start: float | None = None  # seconds; without `start` and `end` the clip is the whole video
    end: float | None = None
    size: int = 0  # of the video, in bytes
    sha256: str = ""  # empty for a listed video that is not there

    @property
    def label(self) -> str:
        """The class, for code that needs exactly one. Empty for background and unlabelled clips."""
        if not self.labels:
            return ""
        if len(self.labels) > 1:
            raise InputError(
                f"{self.name} has several labels ({', '.join(self.labels)}), but this model needs "
                "one class per clip. Keep one of them, or train the model auto."
            )
        return self.labels[0]

    @property
    def stratum(self) -> str:
        """All its labels as one name, for spreading them evenly over the subsets."""
        return ";".join(self.labels or ())

    @property
    def name(self) -> str:
        """The clip's identity in shards and scores."""
        whole = self.start is None and self.end is None
        return self.video if whole else f"{self.video}#t={self.start},{self.end}"

    @property
    def footage(self) -> str:
        """The video's digest and the segment's times, which stay the same if it is renamed."""
        return self.sha256 + self.name.removeprefix(self.video)

    @property
    def has_named_group(self) -> bool:
        """Whether a label file or the file name gives its group. If not, that is its path."""
        return self.group != self.video

    @property
    def is_cached(self) -> bool:
        """Whether its frames go into the shards: it is labelled, and its file is there."""
        return self.labels is not None and bool(self.sha256)


def is_single_label(clips: Iterable[Clip]) -> bool:
    """Whether every labelled clip has exactly one class."""
    return all(clip.labels is None or len(clip.labels) == 1 for clip in clips)


Span = tuple[str, float, float | None]  # a video's SHA-256, start and end (seconds; None: its end)


def parse_span(name: str, sha256: str) -> Span:
    """Returns the part of a video that the clip with that name shows."""
    found = re.search(r"#t=([\d.e+-]+),(?:None|([\d.e+-]+))$", name)
    return (
        (sha256, float(found[1]), float(found[2]) if found[2] else None)
        if found
        else (sha256, 0, None)
    )


def find_overlapping(clips: Iterable[Clip], seen: Iterable[Span]) -> list[Clip]:
    """Returns the clips that share frames with what a model has seen, under whatever name."""
    spans = defaultdict(list)
    for sha256, start, end in seen:
        spans[sha256].append((start, end or math.inf))
    return [
        clip
        for clip in clips
        if any(
            start < (clip.end or math.inf) and (clip.start or 0) < end
            for start, end in spans[clip.sha256]
        )
    ]
