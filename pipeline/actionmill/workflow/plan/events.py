"""The part of the graph of an experiment that finds events in whole recordings."""

from actionmill.datasets import recordings
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import GIVEN
from actionmill.datasets.recordings import Recording, Split
from actionmill.errors import InputError
from actionmill.models.card import ALL_CLIPS
from actionmill.models.catalog import Catalog
from actionmill.workflow.jobs import EventsReportJob, FitEventsJob, Job
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.task import Task

_CROSS_VALIDATION = "group-kfold"


class EventsPlan(Plan):
    def __init__(self, data: DatasetPlan, model_name: str, catalog: Catalog) -> None:
        super().__init__(data, model_name, catalog)
        everything = recordings.as_recordings(data.manifest.cached_clips)
        self._classes = recordings.classes_of(everything)
        if not self._classes or all(clip.start is None for clip in data.manifest.cached_clips):
            raise InputError(
                f"{model_name} needs events, and {RAW / data.name} has none. Give it a labels.csv "
                "with the columns video, label, start and end, or use the model auto."
            )
        own = GIVEN if data.manifest.protocol == GIVEN else _CROSS_VALIDATION
        self.protocol, self.index = self.model.protocol or own, data.listed
        caches = {name: data.windows(each) for name, each in self.model.inputs.encoders().items()}
        self._shards = {name: shards for name, (shards, _) in caches.items()}
        self.shard_tasks = tuple(task for _, tasks in caches.values() for task in tasks)
        splits = dict(enumerate(self._split(everything), 1))
        tested = self._chosen_splits(list(splits))
        self._folders = self._run_folders(tested, with_final=self.protocol != GIVEN)
        splits[ALL_CLIPS] = Split(everything, [])
        self.runs = {split: self._run(split, splits[split].train) for split in self._folders}
        self.report = self._report({split: splits[split].test for split in tested}, everything)

    def _split(self, everything: list[Recording]) -> list[Split]:
        if self.protocol == GIVEN:
            splits = [recordings.given_split(everything)]
        elif self.protocol == _CROSS_VALIDATION:
            splits = recordings.cross_validation(everything, self._catalog.params.index.folds)
        else:
            raise InputError(
                f"{self.model_name}: events are tested on whole recordings, so the only protocol "
                f"is {_CROSS_VALIDATION}. Name that one, or none."
            )
        if not all(split.test and recordings.classes_of(split.train) for split in splits):
            raise InputError(
                f"{RAW / self.data.name} needs a recording to test on, and another one with events "
                "to train on. Label a second recording, or cut this one into several files."
            )
        return splits

    def _run(self, split: int, trained_on: list[Recording]) -> Task[FitEventsJob]:
        folder, params = self._folders[split], self._catalog.params
        job = FitEventsJob(
            *(self.index.target, split, self.model, self._code, self._shards, folder),
            runtime=params.runtime,
            dataset=self.data.name,
            caps=params.frames,
            parent=None,
            protocol=self.protocol,
            recordings=trained_on,
            classes=self._classes,
        )
        settings = self.model.for_training(), self.protocol, [each.video for each in trained_on]
        return self.data.task(
            job,
            folder.card,
            folder.model_stamp,
            (folder.weights, folder.card),
            keyed_on=[self.data.name, split, settings, self._code],
            sources=(self.index,),
            caches=self.shard_tasks,
        )

    def _report(self, tested: dict[int, list[Recording]], labelled: list[Recording]) -> Task[Job]:
        files, folders = self._files, list(self._folders.values())
        left_out = {
            clip.video: "the file is not there" if clip.labels else "the table has no row for it"
            for clip in self.data.manifest.clips
            if not clip.is_cached
        }
        if self.protocol == GIVEN:
            left_out |= {
                each.video: "its rows name no split" for each in labelled if not each.subsets
            }
        job = EventsReportJob(
            *(self.data.name, self.model_name, self.model, self.protocol, self._shards),
            tested={self._folders[split]: each for split, each in tested.items()},
            final=self._folders.get(ALL_CLIPS),
            left_out=left_out,
            files=files,
        )
        return self.data.task(
            job,
            files.summary,
            files.folder / "report.stamp",
            (*files.all, folders[0].experiment, *(each.inference for each in folders)),
            keyed_on=[[each.video for each in split] for split in tested.values()],
            sources=(self.index, *self.runs.values()),
            caches=self.shard_tasks,
        )
