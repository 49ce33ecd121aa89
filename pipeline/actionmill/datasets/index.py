"""The index: every usable clip with its label and sides, and why each other clip is left out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from actionmill.datasets.clips import TEST, VAL, Clip
from actionmill.datasets.manifest import BY_SOURCE, OFFICIAL, Manifest
from actionmill.datasets.splits import hold_out
from actionmill.errors import check_format
from actionmill.files import read_csv, read_json, write_csv, write_json
from actionmill.settings import IndexSettings

FORMAT = 1
UNASSIGNED, MISSING, REJECTED = "unassigned", "missing", "rejected"


class LeftOut(NamedTuple):
    video: str
    status: str
    reason: str


def index_files(path: Path) -> tuple[Path, Path, Path]:
    """The table itself, the clips left out, and what describes both."""
    return path, path.with_suffix("") / "left-out.csv", path.with_suffix("") / "about.json"


@dataclass(frozen=True)
class Index:
    protocol: str
    clips: list[Clip]
    left_out: list[LeftOut]

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.clips})

    def on(self, split: int, sides: Collection[str]) -> list[Clip]:
        return [clip for clip in self.clips if clip.sides[split - 1] in sides]

    @classmethod
    def build(cls, manifest: Manifest, rejected: Mapping[str, str], shares: IndexSettings) -> Self:
        stray = "no list names it" if manifest.protocol == OFFICIAL else "it is in no class folder"
        clips, left_out = [], []
        for clip in manifest.clips:
            if not clip.label:
                left_out.append(LeftOut(clip.name, UNASSIGNED, stray))
            elif not clip.sha256:
                left_out.append(LeftOut(clip.name, MISSING, "the file is not there"))
            elif clip.name in rejected:
                left_out.append(LeftOut(clip.name, REJECTED, rejected[clip.name]))
            else:
                clips.append(clip)
        columns = []
        for sides in map(list, zip(*(clip.sides for clip in clips), strict=True)):
            if manifest.protocol == BY_SOURCE:
                sides = hold_out(clips, sides, TEST, shares.test_fraction)
            if VAL not in sides:
                sides = hold_out(clips, sides, VAL, shares.val_fraction)
            columns.append(sides)
        rows = zip(clips, zip(*columns, strict=True), strict=True)
        return cls(
            manifest.protocol, [clip._replace(sides=sides) for clip, sides in rows], left_out
        )

    def write(self, path: Path) -> None:
        table, left_out, about = index_files(path)
        splits = [f"split{number + 1}" for number in range(len(self.clips[0].sides))]
        write_csv(
            table,
            ["video", "start", "end", "label", "group", *splits],
            ([c.video, c.start, c.end, c.label, c.group, *c.sides] for c in self.clips),
        )
        write_csv(left_out, LeftOut._fields, self.left_out)
        digests = {clip.video: clip.sha256 for clip in self.clips}
        write_json(about, {"format": FORMAT, "protocol": self.protocol, "sha256": digests})

    @classmethod
    def read(cls, path: Path) -> Self:
        table, left_out, about_path = index_files(path)
        about = read_json(about_path)
        check_format(path, about["format"], FORMAT)
        clips = [
            Clip(
                row["video"],
                row["label"],
                row["group"],
                sides=tuple(side for column, side in row.items() if column.startswith("split")),
                start=float(row["start"]) if row["start"] else None,
                end=float(row["end"]) if row["end"] else None,
                sha256=about["sha256"][row["video"]],
            )
            for row in read_csv(table)
        ]
        return cls(about["protocol"], clips, [LeftOut(**row) for row in read_csv(left_out)])
