"""The graph: manifest, shards and index for a dataset; runs, scores and a report on top."""

import functools
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from actionmill.datasets.clips import Clip
from actionmill.datasets.index import index_files
from actionmill.datasets.known import RAW, dataset_names, layout_of
from actionmill.datasets.manifest import Manifest, manifest_path, stored_manifest, survey, vanished
from actionmill.errors import InputError
from actionmill.files import remembered_digests
from actionmill.network_files import find_network, options_class, source_key
from actionmill.params import Catalog, Params
from actionmill.planning.task import Task
from actionmill.runs import ReportFiles, RunFolder
from actionmill.settings import FlowCache, FlowInput, Input, NetworkOptions, StillsInput
from actionmill.shards.layout import ShardSet, shard_of

Cache = tuple[ShardSet, tuple[Task, ...]]


class VideosNeeded(Exception):
    """A dataset's videos are not on this machine, and the plan cannot go on without them."""

    def __init__(self, dataset: str) -> None:
        self.dataset = dataset


def split_experiment(name: str, catalog: Catalog) -> tuple[str, str]:
    """The dataset and the model of `<dataset>_<model>`, both checked."""
    dataset, _, model = name.rpartition("_")
    if not dataset:
        raise InputError(f"'{name}' is no experiment. Write <dataset>_<model>, as in hmdb51_hdca.")
    if dataset not in dataset_names():  # perhaps the model was typed with an underscore
        dataset = max((d for d in dataset_names() if name.startswith(f"{d}_")), default=dataset)
        model = name.removeprefix(f"{dataset}_")
    layout_of(dataset)
    catalog.model(model)
    return dataset, model


class DatasetPlan:
    def __init__(self, name: str, params: Params, forced: frozenset[str]) -> None:
        self.name, self._params = name, params
        self.task = partial(Task, forced=forced)
        stored = stored_manifest(name)
        on_disk = survey(name, stored)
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
        if len({clip.label for clip in manifest.clips if clip.is_cached}) < 2:
            raise InputError(
                f"{RAW / name} has videos of fewer than two classes. "
                f"It should hold {layout_of(name).contents}."
            )

    def cache_for(self, settings: Input) -> Cache:
        """The shards that an input is read from."""
        if isinstance(settings, StillsInput):
            return self._derived("tiles", settings.frames)
        if isinstance(settings, FlowInput):
            return self._derived("flow", settings.cache)
        return self.frames

    @cached_property
    def frames(self) -> Cache:
        shards = ShardSet(Path("data/frames", self.name, self._caps), self.manifest.shards)
        caps = self._params.frames
        return shards, tuple(
            self._shard_task(
                "frames",
                shards.path(number),
                {"dataset": self.name, "clips": clips, "caps": caps},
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
        for clip in self.manifest.clips:
            if clip.is_cached:
                shards[shard_of(clip.name, len(shards))].append(clip)
        return shards

    @cached_property
    def index(self) -> Task:
        path, manifest = manifest_path(self.name), self.manifest
        arguments = {"manifest": manifest, "path": path}
        listed = self.task(
            "manifest", path, path.with_suffix(".stamp"), (path,), arguments, vars(manifest)
        )
        table, settings = Path("data/index", f"{self.name}.csv"), self._params.index
        shards, frames = self.frames
        return self.task(
            "index",
            table,
            table.with_suffix("") / "index.stamp",
            index_files(table),
            {"dataset": self.name, "frames": shards, "settings": settings, "path": table},
            keyed_on=settings.model_dump(exclude={"max_unreadable"}),
            sources=(listed,),
            caches=frames,
        )


class ExperimentPlan:
    def __init__(self, data: DatasetPlan, model_name: str, catalog: Catalog) -> None:
        self.data, self.model_name, self._catalog = data, model_name, catalog
        self.name, self.model = f"{data.name}_{model_name}", catalog.model(model_name)
        caches = {name: data.cache_for(each) for name, each in self.model.inputs.declared().items()}
        self._shards = {name: shards for name, (shards, _) in caches.items()}
        self.shard_tasks = tuple(task for _, tasks in caches.values() for task in tasks)
        self._code = source_key(find_network(self.model.network))
        self._folders = {
            split: RunFolder(Path("models", self.name, f"split{split}")) for split in self._splits()
        }
        self.runs = {split: self._run(split) for split in self._folders}
        self.report = self._report()

    @cached_property
    def options(self) -> NetworkOptions:
        return options_class(find_network(self.model.network)).model_validate(self.model.options)

    @cached_property
    def _weight_digests(self) -> list[str]:
        with remembered_digests(Path(".work/digests/weights.json")) as digests:
            try:
                return [digests.of(file)[1] for file in self.options.files()]
            except OSError as error:
                raise InputError(
                    f"params.yaml: models.{self.model_name}.options names the weights "
                    f"{error.filename}: {error.strerror}. Correct the path."
                ) from None

    def _splits(self) -> Iterator[int]:
        usable = self.data.manifest.usable_splits()
        if not usable:
            raise InputError(
                f"{RAW / self.data.name}: no split has both training and test videos. Add more."
            )
        for split in sorted(set(self.model.splits or usable)):
            if split not in usable:
                raise InputError(
                    f"params.yaml: models.{self.model_name}.splits names {split}, but "
                    f"{self.data.name} has videos for these splits only: {usable}."
                )
            yield split

    def _shared_arguments(self, split: int) -> dict[str, object]:
        return {
            "index_path": self.data.index.target,
            "split": split,
            "model": self.model,
            "code": self._code,
            "shards": self._shards,
            "folder": self._folders[split],
            "runtime": self._catalog.params.runtime,
        }

    def _run(self, split: int) -> Task:
        folder = self._folders[split]
        # Validation looks at one view whatever `test` says, so that changing it retrains nothing.
        settings = self.model.for_training(), self.model.holds_out, self._weight_digests
        arguments = {"dataset": self.data.name, "caps": self._catalog.params.frames}
        return self.data.task(
            "train",
            folder.card,
            folder.model_stamp,
            folder.model_files,
            arguments | self._shared_arguments(split),
            keyed_on=[self.data.name, split, settings, self._code],
            sources=(self.data.index,),
            caches=self.shard_tasks,
        )

    def _scores(self, split: int) -> Task:
        scores = self._folders[split].scores
        stamp = scores.with_suffix(".stamp")
        return self.data.task(
            "score",
            stamp,
            stamp,
            (scores,),
            self._shared_arguments(split),
            keyed_on=self.model.test.model_dump(),
            sources=(self.runs[split],),
            caches=self.shard_tasks,
        )

    def _report(self) -> Task:
        files = ReportFiles(Path("reports", f"{self.name}.json"))
        paper = self._catalog.paper(self.model_name)
        return self.data.task(
            "report",
            files.summary,
            files.folder / "report.stamp",
            files.all,
            {
                "dataset": self.data.name,
                "model_name": self.model_name,
                "model": self.model,
                "paper": paper,
                "index_path": self.data.index.target,
                "folders": list(self._folders.values()),
                "files": files,
            },
            keyed_on=[paper and vars(paper), self.model.splits, self.model.fusion],
            sources=(self.data.index, *map(self._scores, self._folders)),
        )
