"""A dataset's part of the graph: its manifest, shards and indexes."""

import functools
from functools import cached_property, partial
from pathlib import Path

from actionmill.config.settings import FlowCache, Input
from actionmill.datasets.clips import Clip
from actionmill.datasets.index import index_files
from actionmill.datasets.layouts import RAW, layout_of
from actionmill.datasets.manifest import (
    K_FOLD,
    Manifest,
    manifest_path,
    remembered_video_digests,
    stored_manifest,
    survey_with,
    vanished,
)
from actionmill.errors import InputError
from actionmill.models.catalog import Params
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.workflow.plan.task import Task

Cache = tuple[ShardSet, tuple[Task, ...]]


class VideosNeeded(Exception):
    """A dataset's videos are not on this machine, and the plan cannot go on without them."""

    def __init__(self, dataset: str) -> None:
        self.dataset = dataset


class DatasetPlan:
    def __init__(self, name: str, params: Params, forced: frozenset[str]) -> None:
        self.name, self._params = name, params
        self.task = partial(Task, forced=forced)
        stored = stored_manifest(name)
        with remembered_video_digests(name) as self._digests:
            on_disk = survey_with(self._digests, name, stored)
        if stored and on_disk and (gone := vanished(stored, on_disk)):
            raise InputError(
                f"{len(gone)} of the videos in {RAW / name} are gone, such as {gone[0]}. Put them "
                f"back, or confirm that they are meant to be gone: actionmill forget '{name}'"
            )
        manifest = on_disk or stored
        if manifest is None:
            raise VideosNeeded(name)
        self.manifest: Manifest = manifest
        self.has_videos = on_disk is not None
        self._caps = f"{params.frames.short_side}px-{params.frames.max_fps}fps"
        self._derived = functools.cache(self._plan_derived)
        self._indexes = functools.cache(self._plan_index)
        if len({clip.label for clip in manifest.cached_clips}) < 2:
            raise InputError(
                f"{RAW / name} has videos of fewer than two classes. "
                f"It should hold {layout_of(name).contents}."
            )

    def cache_for(self, settings: Input) -> Cache:
        """The shards that an input is read from."""
        return self._derived(settings.stage, settings.cache) if settings.cache else self.frames

    @cached_property
    def frames(self) -> Cache:
        shards = ShardSet(Path("data/frames", self.name, self._caps), self.manifest.shards)
        caps, root = self._params.frames, f"{RAW / self.name}/"
        return shards, tuple(
            self._shard_task(
                "frames",
                shards.path(number),
                {
                    "dataset": self.name,
                    "clips": clips,
                    "caps": caps,
                    "digests": self._digests.only(root + clip.video for clip in clips),
                },
                # Labels and sides are not in the shards, so changing them decodes nothing.
                keyed_on=[caps.model_dump(), [(clip.name, clip.sha256) for clip in clips]],
            )
            for number, clips in enumerate(self._clips_by_shard)
        )

    def _plan_derived(self, stage: str, cache: int | FlowCache) -> Cache:
        """Shards that are each computed from the frame shard of the same number."""
        shards = ShardSet(
            Path("data", stage, self.name, f"{self._caps}-{cache}"), self.manifest.shards
        )
        return shards, tuple(
            self._shard_task(
                stage,
                shards.path(number),
                {"frames": frames.files[0], "names": [clip.name for clip in clips], "cache": cache},
                keyed_on=cache,
                caches=(frames,),
            )
            for number, (clips, frames) in enumerate(
                zip(self._clips_by_shard, self.frames[1], strict=True)
            )
        )

    def _shard_task(
        self,
        stage: str,
        shard: Path,
        arguments: dict[str, object],
        keyed_on: object,
        caches: tuple[Task, ...] = (),
    ) -> Task:
        # Snakemake touches what a job declares. Were that the shard, it would need hashing again.
        stamp = shard.with_suffix(".stamp")
        arguments = {"shard": shard, **arguments}
        return self.task(stage, stamp, stamp, (shard,), arguments, keyed_on, caches=caches)

    @cached_property
    def _clips_by_shard(self) -> list[list[Clip]]:
        shards: list[list[Clip]] = [[] for _ in range(self.manifest.shards)]
        for clip in self.manifest.cached_clips:
            shards[shard_of(clip.name, len(shards))].append(clip)
        return shards

    def index(self, protocol: str | None = None) -> Task:
        return self._indexes(protocol or self.manifest.protocol)

    @cached_property
    def _listed(self) -> Task:
        path = manifest_path(self.name)
        arguments = {"manifest": self.manifest, "path": path}
        stamp = path.with_suffix(".stamp")
        return self.task("manifest", path, stamp, (path,), arguments, vars(self.manifest))

    def _plan_index(self, protocol: str) -> Task:
        own = protocol == self.manifest.protocol
        table = Path("data/index", f"{self.name}.csv" if own else f"{self.name}/{protocol}.csv")
        settings, (shards, frames) = self._params.index, self.frames
        unused = {"max_unreadable"} | (set() if protocol in K_FOLD else {"folds"})
        return self.task(
            "index",
            table,
            table.with_suffix("") / "index.stamp",
            index_files(table),
            {
                "dataset": self.name,
                "frames": shards,
                "settings": settings,
                "protocol": protocol,
                "path": table,
            },
            keyed_on=[protocol, settings.model_dump(exclude=unused)],
            sources=(self._listed,),
            caches=frames,
        )
