"""Turns frame numbers into seconds, and checks that labelled times fit their videos."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from actionmill.datasets.labels.rows import Row
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError
from actionmill.storage.files import DigestMemo, remembered_digests
from actionmill.video.frame_folders import frame_files

_FPS_OF_MISSING_VIDEOS = 25  # their clips are only reported
_TOLERATED_MISFITS = 0.05  # public datasets have a few; decoding rejects those that have no frame


@dataclass(frozen=True)
class Clock:
    listing: Listing
    facts: DigestMemo  # of each video: its seconds and its frame rate
    frame_times: DigestMemo  # its frames' times, or their rate alone if they are evenly timed

    def fps(self, video: str) -> float:
        return self.listing.settings.fps or self._facts_of(video)[1]

    def seconds_at(self, video: str, frame: float) -> float:
        """When a frame, counted from 0, is shown."""
        times = None
        if not self.listing.settings.fps:
            with suppress(OSError):
                times = self.frame_times.of(str(self.listing.root / video))[1]
        if not isinstance(times, list):
            return frame / (times or self.fps(video))
        known = min(int(frame), len(times) - 1)
        return float(times[known] + (frame - known) / self.fps(video))

    def length(self, video: str) -> float:
        """In seconds; 0 if the video cannot be read."""
        return self._facts_of(video)[0]

    def check_fit(self, rows: Sequence[Row]) -> None:
        """Refuses times that lie past the videos' ends, as frame numbers read as seconds do."""
        length = cache(self.length)
        timed = [row for row in rows if row.start is not None and length(row.video)]
        misfits = [
            row
            for row in timed
            if (row.start or 0) >= length(row.video) or (row.end or 0) > 1.1 * length(row.video) + 2
        ]
        if len(misfits) > _TOLERATED_MISFITS * len(timed):
            row = misfits[0]
            raise InputError(
                f"{row.where}: {row.timed_by or 'its times'} reach {row.end or row.start:g} s, but "
                f"{row.video} is {length(row.video):.1f} s long. {len(misfits)} of {len(timed)} "
                "segments do not fit. Correct them or, if they are not seconds, put the unit in "
                "the heading, as in `start (frame)` or `start (ms)`."
            )

    def _facts_of(self, video: str) -> tuple[float, float]:
        path, fps = self.listing.root / video, self.listing.settings.fps
        if fps and path.is_dir():
            return len(frame_files(path)) / fps, fps
        try:
            return tuple(self.facts.of(str(path))[1])
        except OSError:
            return 0, _FPS_OF_MISSING_VIDEOS


@contextmanager
def open_clock(listing: Listing) -> Iterator[Clock]:
    """Opening every video takes long, so what is found is remembered in the listing's cache."""
    cache = listing.cache
    with (
        remembered_digests(cache and cache / "lengths.json", _read_facts) as facts,
        remembered_digests(cache and cache / "frame-times.json", _read_frame_times) as times,
    ):
        yield Clock(listing, facts, times)


def _read_facts(path: str) -> list[float]:
    from actionmill.video.container import UnreadableVideo, facts_of

    try:
        return list(facts_of(Path(path))[:2])
    except UnreadableVideo:
        return [0, _FPS_OF_MISSING_VIDEOS]


def _read_frame_times(path: str) -> list[float] | float:
    from actionmill.video.container import UnreadableVideo, packet_times

    fps = _read_facts(path)[1]
    try:
        times = packet_times(Path(path)).times.round(6).tolist()
    except UnreadableVideo:
        return fps
    is_even = all(abs(seconds * fps - number) < 0.5 for number, seconds in enumerate(times))
    return fps if is_even else times
