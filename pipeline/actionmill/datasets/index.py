"""The index: each usable clip with its labels and subsets, and why each other is left out."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from actionmill.datasets.clips import Clip, is_single_label
from actionmill.errors import InputError
from actionmill.storage.files import as_text, replacing, stored_json, write_json

T = TypeVar("T")

FORMAT = 2  # has a column `labels` of JSON lists; an index that needs none is written as format 1
UNASSIGNED, MISSING, REJECTED = "unassigned", "missing", "rejected"
_DESCRIBED = {  # the keys of about.json, and the fields that they hold
    "protocol": "protocol",
    "notes": "notes",
    "shares": "shares",
    "drawn": "assigned",
    "clip_seconds": "clip_seconds",
}
_REMEDY = "Run `dvc checkout`, or delete it to have the index built again."


class LeftOut(NamedTuple):
    video: str
    status: str
    reason: str


class IndexFiles(NamedTuple):
    table: Path
    left_out: Path
    about: Path  # the protocol, the notes and each video's digest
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
    shares: list[float] = field(default_factory=list)  # the fractions for test and validation
    # The subset of each clip that a random split ever assigned, under each of its `storage_keys`.
    assigned: dict[str, str] = field(default_factory=dict)
    clip_seconds: float = 4  # the median length

    @property
    def classes(self) -> list[str]:
        return sorted({label for clip in self.clips for label in clip.labels or ()})

    def select(self, split: int, subsets: Collection[str]) -> list[Clip]:
        """Returns the clips in any of `subsets` of a split, which is counted from 1."""
        return [clip for clip in self.clips if clip.subsets[split - 1] in subsets]

    def write(self, path: Path) -> None:
        """Writes the table of clips to `path`, and the other files of `index_files` beside it."""
        files, single = index_files(path), is_single_label(self.clips)
        splits = [f"split{number + 1}" for number in range(len(self.clips[0].subsets))]
        labels = [
            clip.label if single else json.dumps(clip.labels, ensure_ascii=False)
            for clip in self.clips
        ]
        _write_table(
            files.table,
            ["video", "start", "end", "label" if single else "labels", "group", *splits],
            (
                [clip.video, clip.start, clip.end, label, clip.group, *clip.subsets]
                for clip, label in zip(self.clips, labels, strict=True)
            ),
        )
        _write_table(files.left_out, LeftOut._fields, self.left_out)
        digests = {clip.video: clip.sha256 for clip in self.clips}
        described = {key: getattr(self, name) for key, name in _DESCRIBED.items()}
        write_json(files.about, {"format": 1 if single else FORMAT, **described, "sha256": digests})

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads the index whose table of clips is at `path`."""
        described, digests = cls.read_description(path)
        clips = _read_table(path, partial(_parse_clip, digests))
        left_out = _read_table(index_files(path).left_out, lambda row: LeftOut(**row))
        return replace(described, clips=clips, left_out=left_out)

    @classmethod
    def read_description(cls, path: Path) -> tuple[Self, dict[str, str]]:
        """Returns the index without its tables, which may have been edited, and the digests."""
        with stored_json(index_files(path).about, FORMAT, _REMEDY) as about:
            described = {name: about[key] for key, name in _DESCRIBED.items() if key in about}
            return cls(clips=[], left_out=[], **described), about["sha256"]


def _parse_clip(digests: dict[str, str], row: dict[str, str]) -> Clip:
    labels = json.loads(row["labels"]) if "labels" in row else [row["label"]]
    return Clip(
        row["video"],
        None if labels in (None, [""]) else tuple(labels),
        row["group"],
        subsets=tuple(subset for column, subset in row.items() if column.startswith("split")),
        start=float(row["start"]) if row["start"] else None,
        end=float(row["end"]) if row["end"] else None,
        sha256=digests[row["video"]],
    )


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    import pandas as pd  # slow to import, and planning reads no table

    # Arrow-backed strings cannot hold file names that are not UTF-8, but objects can.
    cells = [list(map(as_text, row)) for row in rows]
    table = pd.DataFrame(cells, columns=list(columns), dtype=object)
    with replacing(path) as temporary:
        table.to_csv(temporary, index=False, lineterminator="\r\n", errors="surrogateescape")


def _read_table(path: Path, parse_row: Callable[[dict[str, str]], T]) -> list[T]:
    import pandas as pd

    try:
        table = pd.read_csv(
            path,
            dtype=object,  # keeps 007 from becoming a number
            na_filter=False,  # and NA from becoming a missing value
            skip_blank_lines=False,  # skipping them can strip the spaces that start a name
            encoding_errors="surrogateescape",
        )
        columns = list(table.columns)
        return [
            parse_row(dict(zip(columns, (cell.removeprefix("'") for cell in row), strict=True)))
            for row in table.to_numpy().tolist()
            if any(row)
        ]
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. {_REMEDY}") from None
