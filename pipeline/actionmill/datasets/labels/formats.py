"""Chooses the reader for a user's labels.

To add a format, write a module in this package with the two functions of `LabelFormat`, and add
its name to `FORMATS`.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import Protocol, cast

from actionmill.datasets.clips import Clip
from actionmill.datasets.labels.rows import Row, build_clips
from actionmill.datasets.scan import Listing

# The first format that finds files reads the dataset. Class folders fit any, so they come last.
FORMATS = (
    "linked_table",
    "label_table",
    "path_lists",
    "class_folders",
)


class LabelFormat(Protocol):
    def find_files(self, listing: Listing) -> list[str]:
        """Returns the paths in `listing` that hold labels in this format; none if it is absent."""

    def read_rows(self, listing: Listing, files: list[str]) -> Iterable[Row]:
        """Returns a row for each labelled clip in `files`. Raises `InputError` for a bad one."""


def read_labelled_clips(listing: Listing) -> list[Clip]:
    """Returns the clips of a user's dataset, followed by the videos that have no label."""
    for name in FORMATS:
        reader = cast(LabelFormat, import_module(f"{__package__}.{name}"))
        if files := reader.find_files(listing):
            clips = build_clips(list(reader.read_rows(listing, files)))
            labelled = {clip.video for clip in clips}
            # The empty group tells the index that no label file is to blame.
            return clips + [
                Clip(video, None, "" if name == FORMATS[-1] else video, ("",))
                for video in listing.videos
                if video not in labelled
            ]
    return []
