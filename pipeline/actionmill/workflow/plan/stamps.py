"""The stamp beside each result, which says what it was made from."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, TypeGuard

from actionmill.storage.files import digest, read_json, remembered_digests, write_json
from actionmill.workflow.jobs import Job, TrainJob


class Stamp(TypedDict):
    key: str  # of the settings, code and videos that went in
    files: dict[str, str]  # the SHA-256 of each file that came out, by its path from the stamp
    made_from: list[str]  # the content of the results that it was computed from


def read_stamp(path: Path) -> Stamp | None:
    """None if it is missing or damaged, which makes its result stale."""
    with suppress(FileNotFoundError, ValueError):
        match read_json(path):
            case {"key": str(key), "files": dict(files), "made_from": list(made_from)}:
                return Stamp(key=key, files=files, made_from=made_from)
    return None


def _contents(stamp: Path, files: Iterable[Path]) -> dict[str, str]:
    with remembered_digests(Path(".work/digests") / stamp) as digests:
        return {
            os.path.relpath(file, stamp.parent): digests.of(str(file))[1]
            for file in files
            if file.exists()
        }


@dataclass(frozen=True)
class Ticket:
    """A job, with what tells whether its result is current. It is fixed when it is planned."""

    job: Job
    version: int
    key: str
    files: tuple[Path, ...]
    stamp: Path
    source_stamps: tuple[Path, ...]
    caches: tuple[tuple[Path, Path], ...]  # the stamp and the file of each shard that it reads
    forced: bool

    @property
    def scratch(self) -> Path:
        """For training's checkpoints, which outlive a kill."""
        return Path(".work/checkpoints", *self.stamp.parent.parts[1:])

    def clear_scratch(self) -> None:
        if isinstance(self.job, TrainJob):  # a run's scoring has its stamp in the same folder
            shutil.rmtree(self.scratch, ignore_errors=True)

    def was_stamped(self, stamp: Stamp | None) -> TypeGuard[Stamp]:
        """Whether a stamp is of this very work: the same key, made from the same sources."""
        return stamp is not None and (stamp["key"], stamp["made_from"]) == self._expected()

    def _expected(self) -> tuple[str, list[str]]:
        stamps = map(read_stamp, self.source_stamps)
        return self.key, [digest(stamp and stamp["files"]) for stamp in stamps]

    def contents(self) -> dict[str, str]:
        """The digests of those of the job's files that exist."""
        return _contents(self.stamp, self.files)

    def changed_cache(self) -> Path | None:
        """A shard among its inputs that is no longer as it was stamped."""
        for path, shard in self.caches:
            if (stamp := read_stamp(path)) is None or stamp["files"] != _contents(path, [shard]):
                return shard
        return None

    def is_done(self) -> bool:
        stamp = read_stamp(self.stamp)
        return self.was_stamped(stamp) and stamp["files"] == self.contents()

    def mark_done(self) -> None:
        key, made_from = self._expected()
        write_json(self.stamp, Stamp(key=key, files=self.contents(), made_from=made_from))
