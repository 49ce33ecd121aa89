"""The index: every usable clip with its label and sides, and why each other clip is left out."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from actionmill.datasets.clips import Clip
from actionmill.storage.files import read_csv, stored_json, write_csv, write_json

FORMAT = 1
UNASSIGNED, MISSING, REJECTED = "unassigned", "missing", "rejected"
_DESCRIBED = ("protocol", "notes", "shares", "drawn", "clip_seconds")


class LeftOut(NamedTuple):
    video: str
    status: str
    reason: str


class IndexFiles(NamedTuple):
    table: Path
    left_out: Path
    about: Path  # describes both tables
    fingerprints: Path  # written by the index stage; absent from an index of release 0.3.0


def index_files(path: Path) -> IndexFiles:
    names = "left-out.csv", "about.json", "fingerprints.safetensors"
    return IndexFiles(path, *(path.with_suffix("") / name for name in names))


@dataclass(frozen=True)
class Index:
    protocol: str
    clips: list[Clip]
    left_out: list[LeftOut]
    notes: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # for test and validation
    # The side of each clip that was ever drawn, by its footage and by its name.
    drawn: dict[str, str] = field(default_factory=dict)
    clip_seconds: float = 4  # the median length

    @property
    def classes(self) -> list[str]:
        return sorted({label for clip in self.clips for label in clip.labels or ()})

    def on(self, split: int, sides: Collection[str]) -> list[Clip]:
        return [clip for clip in self.clips if clip.subsets[split - 1] in sides]

    def write(self, path: Path) -> None:
        table, left_out, about, _ = index_files(path)
        splits = [f"split{number + 1}" for number in range(len(self.clips[0].subsets))]
        write_csv(
            table,
            ["video", "start", "end", "label", "group", *splits],
            ([c.video, c.start, c.end, c.label, c.group, *c.subsets] for c in self.clips),
        )
        write_csv(left_out, LeftOut._fields, self.left_out)
        digests = {clip.video: clip.sha256 for clip in self.clips}
        described = {key: getattr(self, key) for key in _DESCRIBED}
        write_json(about, {"format": FORMAT, **described, "sha256": digests})

    @classmethod
    def read(cls, path: Path) -> Self:
        table, left_out, *_ = index_files(path)
        described, digests = cls.read_description(path)
        clips = [
            Clip(
                row["video"],
                (row["label"],),
                row["group"],
                subsets=tuple(side for column, side in row.items() if column.startswith("split")),
                start=float(row["start"]) if row["start"] else None,
                end=float(row["end"]) if row["end"] else None,
                sha256=digests[row["video"]],
            )
            for row in read_csv(table)
        ]
        return replace(
            described, clips=clips, left_out=[LeftOut(**row) for row in read_csv(left_out)]
        )

    @classmethod
    def read_description(cls, path: Path) -> tuple[Self, dict[str, str]]:
        """The index without its tables, which a user may have edited, and each video's digest."""
        remedy = "Run `dvc checkout`, or delete it to have the split drawn anew."
        with stored_json(index_files(path).about, FORMAT, remedy) as about:
            described = {key: about[key] for key in _DESCRIBED if key in about}
            return cls(clips=[], left_out=[], **described), about["sha256"]
