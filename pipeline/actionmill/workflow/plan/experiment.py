"""An experiment's part of the graph: its runs, their scores and its report."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from actionmill.datasets.clips import is_single_label
from actionmill.datasets.layouts import RAW, list_datasets, require_layout
from actionmill.datasets.manifest import BY_SOURCE, K_FOLD, OFFICIAL, manifest_path
from actionmill.errors import InputError
from actionmill.models.card import ALL_CLIPS
from actionmill.models.catalog import Catalog
from actionmill.models.registry import check_options
from actionmill.storage.files import remembered_digests
from actionmill.storage.model_folder import find_run
from actionmill.storage.paths import RunFolder
from actionmill.workflow.jobs import (
    FitHeadsJob,
    Job,
    MultiLabelReportJob,
    NetworkJob,
    ReportJob,
    ScoreHeadsJob,
    ScoreJob,
    TrainJob,
)
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.plan.task import Task

_SOURCES_FOR_ONE_SPLIT = 1000


def split_experiment(name: str, catalog: Catalog) -> tuple[str, str]:
    """The dataset and the model of `<dataset>_<model>`, both checked."""
    dataset, _, model = name.rpartition("_")
    if not dataset:
        raise InputError(f"'{name}' is no experiment. Write <dataset>_<model>, as in hmdb51_hdca.")
    if dataset not in (known := list_datasets()):  # perhaps the model was typed with an underscore
        dataset = max((d for d in known if name.startswith(f"{d}_")), default=dataset)
        model = name.removeprefix(f"{dataset}_")
    require_layout(dataset)
    catalog.model(model, dataset)
    return dataset, model


class ExperimentPlan(Plan):
    def __init__(
        self,
        data: DatasetPlan,
        model_name: str,
        catalog: Catalog,
        plan_of: Callable[[str], Plan] | None = None,
    ) -> None:
        """`plan_of` plans another experiment, which this one may be fine-tuned from."""
        super().__init__(data, model_name, catalog)
        self._check_labels()
        self.protocol = self.model.protocol or self._default_protocol()
        if self.protocol == OFFICIAL != data.manifest.protocol:
            raise InputError(
                f"{data.name} has no official split. Leave the protocol out, or name another."
            )
        processes = Placement.of(catalog.params.runtime).processes
        if self.model.train.batch_size % processes and not self.model.is_auto:
            raise InputError(
                f"params.yaml: the batch of {model_name}, {self.model.train.batch_size} clips, "
                f"cannot be shared among the {processes} of runtime.devices. Change one of them."
            )
        self.index = data.index(self.protocol)
        caches = {name: data.cache_for(each) for name, each in self.model.inputs.declared().items()}
        caches |= {name: data.features(each) for name, each in self.model.inputs.encoders().items()}
        self.shards = {name: shards for name, (shards, _) in caches.items()}
        self.shard_tasks = tuple(task for _, tasks in caches.values() for task in tasks)
        self._tested = self._splits()
        is_cross_validated = self.model.is_auto and self.protocol in K_FOLD
        self._folders = self._run_folders(self._tested, with_final=is_cross_validated)
        if (
            Path(self.model.init_from or "")
            .resolve()
            .is_relative_to(Path("models", self.name).resolve())
        ):
            raise InputError(
                f"params.yaml: models.{model_name}.init_from names this very experiment. Give the "
                "new model a new name."
            )
        self._parent_task = self._plan_parent(plan_of) if plan_of else None
        self._parent = self._find_parent()
        self.runs = {split: self._run(split) for split in self._folders}
        self.report = self._report()

    def _check_labels(self) -> None:
        clips = self.data.manifest.cached_clips
        if len({label for clip in clips for label in clip.labels or ()}) < 2:
            has_times = any(clip.start is not None for clip in clips)
            raise InputError(
                f"{RAW / self.data.name} has videos of fewer than two classes. It should hold "
                f"{require_layout(self.data.name).contents}."
                + " To find one kind of event in recordings, use the model auto-events."
                * has_times
            )
        if not (self.model.is_auto or is_single_label(clips)):
            clip = next(clip for clip in clips if len(clip.labels or ()) > 1)
            raise InputError(
                f"{clip.name} has several labels ({clip.stratum}), and {self.model_name} needs one "
                "for each clip. Keep one of them, or use the model auto."
            )

    def _default_protocol(self) -> str:
        """`auto` can afford to test on every clip, where a fifth of them would be mostly noise."""
        manifest = self.data.manifest
        if self.model.is_auto and manifest.protocol == BY_SOURCE:
            sources = {clip.group for clip in manifest.cached_clips}
            return "group-kfold" if len(sources) < _SOURCES_FOR_ONE_SPLIT else BY_SOURCE
        return manifest.protocol

    @cached_property
    def _weight_digests(self) -> list[str]:
        with remembered_digests(Path(".work/digests/weights.json")) as digests:
            try:
                files = check_options(self.model, self.model_name).files
                files += (
                    [str(self._parent.weights)] if self._parent and not self._parent_task else []
                )
                return [digests.of(file)[1] for file in files]
            except OSError as error:
                raise InputError(
                    f"params.yaml: models.{self.model_name}.options names the weights "
                    f"{error.filename}: {error.strerror}. Correct the path."
                ) from None

    def _plan_parent(self, plan_of: Callable[[str], Plan]) -> Task[Job] | None:
        """The training that `init_from` names, if this project has its settings and its data."""
        folder, models = Path(self.model.init_from or "").resolve(), Path("models").resolve()
        if models not in (folder.parent, folder.parent.parent):
            return None
        name, *split = folder.relative_to(models).parts
        try:
            dataset, _ = split_experiment(name, self._catalog)
        except InputError:
            return None
        if not (manifest_path(dataset).exists() or (RAW / dataset).exists()):
            return None
        runs = plan_of(name).runs.values()
        return next((run for run in runs if split in ([], [run.target.parent.name])), None)

    def _find_parent(self) -> RunFolder | None:
        if self._parent_task:
            return RunFolder(self._parent_task.target.parent)
        if self.model.init_from is None:
            return None
        try:
            return find_run(Path(self.model.init_from))
        except InputError as error:
            raise InputError(f"params.yaml: models.{self.model_name}.init_from: {error}") from None

    def _splits(self) -> list[int]:
        usable = self.data.manifest.usable_splits(self.protocol, self._catalog.params.index.folds)
        if not usable:
            raise InputError(
                f"{RAW / self.data.name}: no split has both training and test videos. Add more."
            )
        return self._chosen_splits(usable)

    def _network_job(self, split: int) -> NetworkJob:
        folder, runtime = self._folders[split], self._catalog.params.runtime
        return NetworkJob(
            self.index.target, split, self.model, self._code, self.shards, folder, runtime
        )

    def _run(self, split: int) -> Task[TrainJob]:
        folder = self._folders[split]
        # Validation looks at one view whatever `test` says, so that changing it retrains nothing.
        held_apart = self.model.holds_out, self.model.fusion == "cross-validated"
        settings = self.model.for_training(), held_apart, self._weight_digests
        job = (FitHeadsJob if self.model.is_auto else TrainJob)(
            **vars(self._network_job(split)),
            dataset=self.data.name,
            caps=self._catalog.params.frames,
            parent=self._parent,
        )
        return self.data.task(
            job,
            folder.card,
            folder.model_stamp,
            folder.model_files,
            keyed_on=[self.data.name, split, settings, self._code],
            sources=(self.index, *filter(None, [self._parent_task])),
            caches=self.shard_tasks,
        )

    def _scores(self, split: int) -> Task[Job]:
        scores = self._folders[split].scores
        stamp = scores.with_suffix(".stamp")
        return self.data.task(
            (ScoreHeadsJob if self.model.is_auto else ScoreJob)(**vars(self._network_job(split))),
            stamp,
            stamp,
            (scores,),
            keyed_on=self.model.test.model_dump(),
            sources=(self.runs[split],),
            caches=self.shard_tasks,
        )

    def _report(self) -> Task[Job]:
        files = self._files
        folders, final = list(self._folders.values()), self._folders.get(ALL_CLIPS)
        final_runs = [self.runs[ALL_CLIPS]] if final else []
        return self.data.task(
            (ReportJob if self.has_top1 else MultiLabelReportJob)(
                self.data.name,
                self.model_name,
                self.model,
                self.paper,
                self.index.target,
                [self._folders[split] for split in self._tested],
                final,
                files,
            ),
            files.summary,
            files.folder / "report.stamp",
            (*files.all, folders[0].experiment, *(each.inference for each in folders)),
            keyed_on=[self.paper and vars(self.paper), self.model.splits, self.model.fusion],
            sources=(self.index, *map(self._scores, self._tested), *final_runs),
        )
