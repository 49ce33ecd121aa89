"""A dataset's part of the graph: its manifest, shards and indexes."""

import functools
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from actionmill.config.params import Params
from actionmill.datasets.clips import Clip
from actionmill.datasets.index import index_files
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import (
    K_FOLD,
    Manifest,
    build_manifest_with,
    find_deleted_videos,
    load_manifest,
    manifest_path,
    open_digest_cache,
)
from actionmill.errors import InputError
from actionmill.inputs.base import Input
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders.registry import encoder_class
from actionmill.storage.files import digest
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.workflow.jobs import (
    VERSIONS,
    WINDOWS_VERSION,
    DerivedJob,
    EncodingJob,
    FeaturesJob,
    FramesJob,
    IndexJob,
    Job,
    ManifestJob,
    WindowsJob,
)
from actionmill.workflow.plan.task import Task

Cache = tuple[ShardSet, tuple[Task[Job], ...]]


class VideosNeeded(Exception):
    """A dataset's videos are not on this machine, and the plan cannot go on without them."""

    def __init__(self, dataset: str) -> None:
        self.dataset = dataset


class DatasetPlan:
    def __init__(self, name: str, params: Params, forced: frozenset[str]) -> None:
        self.name, self._params, self._forced = name, params, forced
        self.task: Callable[..., Task[Any]] = partial(Task[Job], forced=forced)
        stored = load_manifest(name)
        with open_digest_cache(name) as self._digests:
            on_disk = build_manifest_with(self._digests, name, stored, params.labels_of(name))
        if stored and on_disk and (gone := find_deleted_videos(stored, on_disk)):
            raise InputError(
                f"{len(gone)} of the videos in {RAW / name} are gone, such as {gone[0]}. Put them "
                f"back or, in {Path.cwd()}, confirm that they are meant to be gone: "
                f"actionmill forget '{name}'"
            )
        manifest = on_disk or stored
        if manifest is None:
            raise VideosNeeded(name)
        self.manifest: Manifest = manifest
        self.fps = params.labels_of(name).fps
        self.has_videos = on_disk is not None
        self._caps = f"{params.frames.short_side}px-{params.frames.max_fps}fps"
        self._derived: dict[object, Cache] = {}
        self.features = functools.cache(self._plan_features)
        self.windows = functools.cache(self._plan_windows)
        self._indexes = functools.cache(self._plan_index)

    def cache_for(self, kind: Input) -> Cache:
        """The shards that an input is read from."""
        if not kind.cache:
            return self.frames
        if (kind.stage, kind.cache) not in self._derived:
            self._derived[kind.stage, kind.cache] = self._plan_derived(kind)
        return self._derived[kind.stage, kind.cache]

    @cached_property
    def frames(self) -> Cache:
        shards = ShardSet(Path("data/frames", self.name, self._caps), self.manifest.shards)
        caps, root, tasks = self._params.frames, str(RAW / self.name), []
        for number, clips in enumerate(self._clips_by_shard):
            digests = self._digests.only(f"{root}/{clip.video}" for clip in clips)
            job = FramesJob(shards.path(number), self.name, clips, caps, digests, self.fps)
            # Labels and subsets are not in the shards, so changing them decodes nothing.
            key = [caps.model_dump(), [(clip.name, clip.sha256) for clip in clips]]
            tasks.append(self._shard_task(job, key))
        return shards, tuple(tasks)

    def _plan_derived(self, kind: Input) -> Cache:
        folder = Path("data", kind.stage, self.name, f"{self._caps}-{kind.cache}")
        shards, tasks = ShardSet(folder, self.manifest.shards), []
        for number, frames in enumerate(self.frames[1]):
            names = [clip.name for clip in self._clips_by_shard[number]]
            job = DerivedJob(shards.path(number), frames.files[0], names, kind)
            tasks.append(self._shard_task(job, kind.cache, frames))
        return shards, tuple(tasks)

    def _plan_features(self, settings: FeaturesInput) -> Cache:
        """The shards of an encoder whose weights are pinned."""
        # The revision says which weights these are, wherever they lie.
        made_by = settings.model_dump(exclude={"weights"}), encoder_class(settings).version
        key = digest(made_by, VERSIONS["frames"], VERSIONS["features"])
        name = f"{self._caps}-{settings.encoder}-{settings.view}-{key[:8]}"
        shards = ShardSet(Path("data/features", self.name, name), self.manifest.shards)
        tasks, runtime, reuse = [], self._params.runtime, "features" not in self._forced
        for number, frames in enumerate(self.frames[1]):
            clips = self._clips_by_shard[number]
            job = FeaturesJob(shards.path(number), settings, runtime, reuse, frames.files[0], clips)
            tasks.append(self._shard_task(job, key, frames))
        return shards, tuple(tasks)

    def _plan_windows(self, settings: FeaturesInput) -> Cache:
        """The same for the seconds of whole recordings."""
        made_by = settings.model_dump(exclude={"weights"}), encoder_class(settings).version
        key = digest(made_by, VERSIONS["frames"], WINDOWS_VERSION)
        name = f"{self._caps}-windows-{settings.encoder}-{settings.view}-{key[:8]}"
        shards = ShardSet(Path("data/features", self.name, name), self.manifest.shards)
        by_shard: list[dict[str, Clip]] = [{} for _ in range(shards.count)]
        for clip in self.manifest.cached_clips:
            by_shard[shard_of(clip.sha256, shards.count)].setdefault(clip.sha256, clip)
        params, reuse, tasks = self._params, "features" not in self._forced, []
        for number, videos in enumerate(by_shard):
            digests = self._digests.only(f"{RAW / self.name}/{c.video}" for c in videos.values())
            encoding = shards.path(number), settings, params.runtime, reuse
            job = WindowsJob(
                *encoding, self.name, list(videos.values()), params.frames, digests, self.fps
            )
            tasks.append(self._shard_task(job, [key, sorted(videos)]))
        return shards, tuple(tasks)

    def _shard_task(
        self, job: FramesJob | DerivedJob | EncodingJob, key: object, *caches: Task[Job]
    ) -> Task[Job]:
        # Snakemake touches what a job declares. Were that the shard, it would need hashing again.
        stamp = job.shard.with_suffix(".stamp")
        return self.task(job, stamp, stamp, (job.shard,), key, caches=caches)

    @cached_property
    def _clips_by_shard(self) -> list[list[Clip]]:
        shards: list[list[Clip]] = [[] for _ in range(self.manifest.shards)]
        for clip in self.manifest.cached_clips:
            shards[shard_of(clip.name, len(shards))].append(clip)
        return shards

    def index(self, protocol: str | None = None) -> Task[Job]:
        return self._indexes(protocol or self.manifest.protocol)

    @cached_property
    def listed(self) -> Task[Job]:
        path = manifest_path(self.name)
        job, stamp = ManifestJob(self.manifest, path), path.with_suffix(".stamp")
        return self.task(job, path, stamp, (path,), self.manifest.to_dict())

    def _plan_index(self, protocol: str) -> Task[Job]:
        own = protocol == self.manifest.protocol
        table = Path("data/index", f"{self.name}.csv" if own else f"{self.name}/{protocol}.csv")
        settings, (shards, frames) = self._params.index, self.frames
        unused = {"max_unreadable"} | (set() if protocol in K_FOLD else {"folds"})
        return self.task(
            IndexJob(self.name, shards, settings, protocol, table),
            table,
            table.with_suffix("") / "index.stamp",
            index_files(table),
            keyed_on=[protocol, settings.model_dump(exclude=unused)],
            sources=(self.listed,),
            caches=frames,
        )
