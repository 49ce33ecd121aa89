"""A unit of work, and the stamp by which its result is known to be current."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, TypeGuard

from actionmill.storage.files import digest, read_json, remembered_digests, write_json

# Raise a stage's version when its result changes for the same input. Tests guard the data stages.
VERSIONS = {
    "fetch": 1,
    "manifest": 1,
    "frames": 1,
    "tiles": 1,
    "flow": 1,
    "index": 3,
    "train": 3,
    "score": 1,
    "report": 4,
    "study": 3,
    "page": 2,
    "study_page": 1,
    "overview": 1,
}
SHARD_STAGES = ("frames", "tiles", "flow")
# Stages whose equal results are copied from one experiment to another.
SHARED_STAGES = ("train", "score")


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
class Job:
    """All that a job needs to know, fixed when it is submitted."""

    stage: str
    version: int
    arguments: dict[str, Any]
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
        if self.stage == "train":  # a run's scoring has its stamp in the same folder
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


@dataclass(frozen=True, eq=False)
class Task:
    """A job and its place in the graph."""

    stage: str
    target: Path  # the file by which Snakemake knows it
    stamp: Path
    files: tuple[Path, ...]
    arguments: dict[str, Any]
    keyed_on: object  # plain data that, with the inputs' keys, decides the result
    # Results that must be there, and whose very bytes count: training twice may give two models.
    sources: tuple["Task", ...] = ()
    # Shards. Their keys say what they hold, and they may be deleted until a job needs them.
    caches: tuple["Task", ...] = ()
    forced: frozenset[str] = frozenset()  # stages and targets to build even if they are current

    @property
    def inputs(self) -> tuple["Task", ...]:
        return self.sources + self.caches

    @cached_property
    def job(self) -> Job:
        version = VERSIONS[self.stage]
        return Job(
            self.stage,
            version,
            self.arguments,
            digest(self.stage, version, self.keyed_on, [task.job.key for task in self.inputs]),
            self.files,
            self.stamp,
            tuple(task.stamp for task in self.sources),
            tuple((task.stamp, task.files[0]) for task in self.caches),
            forced=not self.forced.isdisjoint([self.stage, str(self.target)]),
        )

    @cached_property
    def is_current(self) -> bool:
        return not self.job.forced and self._inputs_hold and self.job.is_done()

    @cached_property
    def _inputs_hold(self) -> bool:
        return all(task.is_current for task in self.sources) and all(
            task.is_current or task._is_just_absent for task in self.caches
        )

    @cached_property
    def _is_just_absent(self) -> bool:
        return not self.job.forced and self._inputs_hold and not any(map(Path.exists, self.files))
