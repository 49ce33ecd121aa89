"""The record of one clip, which every layout produces."""

from typing import NamedTuple

TRAIN, VAL, TEST = "train", "val", "test"
UNOPENABLE = "unopenable"  # in place of the digest of a file that cannot be read


class Clip(NamedTuple):
    video: str  # the path under the dataset's folder
    label: str  # empty for a video that no list or class folder names
    group: str  # clips cut from one source share it
    sides: tuple[str, ...]  # for each split: train, val, test or empty
    start: float | None = None
    end: float | None = None
    size: int = 0
    sha256: str = ""  # empty for a listed video that is not there

    @property
    def name(self) -> str:
        """The clip's identity in shards and scores."""
        whole = self.start is None and self.end is None
        return self.video if whole else f"{self.video}#t={self.start},{self.end}"

    @property
    def footage(self) -> str:
        """The clip's identity under any name."""
        return self.sha256 + self.name.removeprefix(self.video)

    @property
    def has_named_group(self) -> bool:
        """Whether a list or the file's name tells its source. Else the group is the path."""
        return self.group != self.video

    @property
    def is_cached(self) -> bool:
        return bool(self.label and self.sha256)
