"""A dataset as whole recordings with labelled events, and its splits by recording."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.duplicates.sources import group_into_sources
from actionmill.datasets.scan import fold_name
from actionmill.datasets.splits.random_split import assign_folds
from actionmill.errors import InputError

# Labels that say that nothing happens. A row with one of them and no times is a quiet recording.
_BACKGROUND = {"none", "background", "no event", "no events", "nothing", "unknown"}


class Event(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    probability: float = 1


class Recording(NamedTuple):
    video: str  # the path under the dataset's folder
    sha256: str
    source: str  # recordings of one named group, and copies, share it
    subsets: frozenset[str]  # those that its rows name
    events: tuple[Event, ...]

    def cut_to(self, seconds: float) -> "Recording":
        """With its events ending where the video does."""
        late = [event for event in self.events if event.start >= seconds]
        if late:
            raise InputError(
                f"{self.video} is {seconds:.1f} s long, but its event '{late[0].label}' starts at "
                f"{late[0].start:g} s. Give the times in seconds."
            )
        return self._replace(events=tuple(e._replace(end=min(e.end, seconds)) for e in self.events))


class Split(NamedTuple):
    train: list[Recording]
    test: list[Recording]


def has_time_between_segments(clips: Iterable[Clip]) -> bool:
    """Whether the labels mark events in recordings, and no clips that were trimmed."""
    segments, whole = defaultdict(list), set()
    for clip in (clip for clip in clips if not _is_background(clip.labels)):
        if clip.start is None:
            whole.add(clip.video)
        else:
            segments[clip.video].append((clip.start, clip.end or math.inf))

    def has_a_gap(spans: list[tuple[float, float]]) -> bool:
        starts, ends = zip(*sorted(spans), strict=True)
        return any(map(operator.gt, starts[1:], accumulate(ends, max)))

    return len(segments) > len(whole) and any(map(has_a_gap, segments.values()))


def default_model(clips: Iterable[Clip]) -> str:
    return "auto-events" if has_time_between_segments(clips) else "auto"


def _is_background(labels: Iterable[str] | None) -> bool:
    return all(fold_name(label) in _BACKGROUND for label in labels or ())


def as_recordings(clips: Sequence[Clip]) -> list[Recording]:
    """The videos of these labelled clips. A clip without times covers its whole video."""
    first_row: dict[tuple[str, str], int] = {}
    links = [
        (row, first_row.setdefault(key, row))
        for row, clip in enumerate(clips)
        for key in (("content", clip.sha256), ("group", clip.group))
    ]
    recordings = []
    for rows in group_into_sources(range(len(clips)), links):
        by_video = defaultdict(list)
        for row in rows:
            by_video[clips[row].video].append(clips[row])
        for video, own in by_video.items():
            events = [
                Event(clip.start or 0, clip.end or math.inf, label)
                for clip in own
                for label in clip.labels or ()
                if not _is_background([label])
            ]
            subsets = frozenset(clip.subsets[0] for clip in own) - {""}
            recordings.append(
                Recording(video, own[0].sha256, min(by_video), subsets, tuple(sorted(events)))
            )
    return sorted(recordings)


def classes_of(recordings: Iterable[Recording]) -> list[str]:
    return sorted({event.label for recording in recordings for event in recording.events})


def given_split(recordings: Sequence[Recording]) -> Split:
    """By the table's `split` column, which must keep each recording and each source whole."""
    split = Split(*([r for r in recordings if r.subsets & own] for own in ({TRAIN, VAL}, {TEST})))
    trained = {recording.source: recording for recording in split.train}
    if leaked := [recording for recording in split.test if recording.source in trained]:
        video, other = leaked[0].video, trained[leaked[0].source].video
        cause = "has rows in both" if video == other else f"and {other} are one source, but lie in"
        raise InputError(
            f"{video} {cause} train and test. Events are tested on whole recordings: correct the "
            "`split` column, or add +group-kfold to the model's name to ignore it."
        )
    return split


def fold_of_each(recordings: Sequence[Recording], count: int) -> list[int]:
    """From 0. Sources stay whole, and each class's events are spread evenly."""
    owners, clips = list[int](), list[Clip]()
    sources: dict[str, list[int]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        for label in [event.label for event in recording.events] or [""]:
            sources[recording.source].append(len(clips))
            clips.append(Clip(recording.source, (label,), recording.source, ()))
            owners.append(number)
    folds = dict(zip(owners, assign_folds(clips, list(sources.values()), count), strict=True))
    return [folds[number] for number in range(len(recordings))]


def cross_validation(recordings: Sequence[Recording], count: int) -> list[Split]:
    """At most `count` splits, which test on each recording once."""
    numbered = list(zip(fold_of_each(recordings, count), recordings, strict=True))
    return [
        Split([r for own, r in numbered if own != fold], [r for own, r in numbered if own == fold])
        for fold in sorted({fold for fold, _ in numbered})
    ]
