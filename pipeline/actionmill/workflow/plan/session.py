"""Turns the plan's verdicts into the inputs of Snakemake's jobs, in the main process only.

Snakemake judges by file times, which checkouts and pulls scramble. So a current result is shown
only `ancient` inputs, and any other one also gets an input that is newer than itself.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from actionmill.config.settings import Protocol
from actionmill.datasets.manifest import OFFICIAL
from actionmill.errors import InputError, suggest
from actionmill.models.catalog import Catalog
from actionmill.models.model_settings import Model
from actionmill.runtime.tracking import check_installed
from actionmill.workflow.jobs import SHARD_STAGES, FramesJob, Job, NetworkJob, ReportJob, WindowsJob
from actionmill.workflow.plan import fetching, housekeeping, pages, preparation, tickets
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.dataset import DatasetPlan, VideosNeeded
from actionmill.workflow.plan.experiment import ExperimentPlan, split_experiment
from actionmill.workflow.plan.listed import check_lists, listed_experiments
from actionmill.workflow.plan.study import study_task
from actionmill.workflow.plan.task import Task


class Needs(NamedTuple):
    """A job's inputs."""

    fresh: list[str]
    ancient: list[str]


class Session:
    def __init__(self, forced: Callable[[], Iterable[str]], cores: int | None) -> None:
        """`forced` gives the rules and the files that the command line wants built again."""
        self.catalog, self._cores = Catalog(), cores
        self._forced = forced
        self._datasets: dict[str, DatasetPlan] = {}
        self._experiments: dict[str, Plan] = {}
        self._tasks: dict[Path, Task[Job]] = {}
        self._scheduled: set[Task[Job]] = set()
        self.job_counts: Counter[str] = Counter()  # by the title of their progress bar
        self._first_of: dict[str, Path] = {}  # by key: the result that its equals copy
        self._estimated: set[str] = set()
        self._prepared: set[Path] = set()  # by target, since a page is planned anew each time
        self._started = self._on_cluster = False
        self._models_ahead: list[Model] = []  # whose data this run prepares
        self._checked_models: list[Model] = []
        check_lists(self.catalog)
        check_installed(self.catalog.params.runtime.tracking)
        Path(".work").mkdir(exist_ok=True)
        self._ticket_folder = tempfile.TemporaryDirectory(
            prefix=housekeeping.ticket_prefix(), dir=".work"
        )
        os.environ[tickets.FOLDER_VARIABLE] = os.path.relpath(self._ticket_folder.name)
        # Files come and go here and not later, because Snakemake lists each folder only once.
        self._now = Path(os.environ[tickets.FOLDER_VARIABLE], "now")
        self._now.touch()
        self._now.with_name("events").mkdir()
        tickets.announce(self.catalog.params.runtime)
        shutil.rmtree(fetching.MARKERS, ignore_errors=True)

    def task(self, target: str, wildcards: Mapping[str, str]) -> Task[Job]:
        """The task for `target`, whose wildcards name the dataset, experiment or study."""
        if study := wildcards.get("study"):
            self._register(pages.study_page(study_task(study, self.catalog, self._experiment)))
        elif experiment := wildcards.get("experiment"):
            plan = self._experiment(experiment)
            if target.endswith(".html"):
                self._register(pages.experiment_page(plan))
        else:
            self._index(wildcards["dataset"], wildcards.get("protocol", "").strip("/"))
        task = self._tasks.get(Path(target))
        if task is None:
            known = [str(path) for path in self._tasks if path.parts[0] == Path(target).parts[0]]
            raise InputError(f"params.yaml does not lead to {target}. {suggest(target, known)}")
        return task

    def needs(self, target: str, wildcards: Mapping[str, str]) -> Needs:
        """The inputs of the job for `target`."""
        task = self.task(target, wildcards)
        if task.is_current:
            return Needs([], [str(each.target) for each in task.inputs if each.is_current])
        if isinstance(task.job, ReportJob):
            self._announce(self._experiment(wildcards["experiment"]))
        self._schedule(task)
        if self._started:  # Snakemake plans again after a download
            self._prepare_jobs()
        earlier = [each.target for each in task.inputs]
        if isinstance(task.job, NetworkJob):  # or a cluster would train equal runs side by side
            earlier += {self._first_of.setdefault(task.ticket.key, task.target)} - {task.target}
        return Needs([*map(str, earlier), str(self._now)], [])

    def overview_needs(self, asked: Iterable[str]) -> list[str]:
        """The inputs of reports/index.html: only what is to be built for `asked` anyway."""
        task = pages.overview(self.task, asked, frozenset(self._forced()))
        if task.is_current:
            return []
        self._schedule(task)
        return [*(str(each.target) for each in task.sources if not each.is_current), str(self._now)]

    def data_targets(self, dataset: str) -> list[str]:
        """The index and the shards that the listed experiments on a dataset read."""
        plans, tasks = self._data_tasks(dataset)
        for plan in plans:
            self._announce(plan)
        preparation.announce_recording(self._dataset(dataset), self.catalog.params.frames)
        return self._targets_for(plans, tasks)

    def is_current(self, target: str) -> bool:
        """Of a report or a page, of `studies`, or of `data_<dataset>`."""
        if target == "studies":
            studies = self.catalog.params.experiments.studies
            return all(self.is_current(f"reports/studies/{name}.html") for name in studies)
        try:
            if target.startswith("data_"):
                return all(task.is_current for task in self._data_tasks(target[len("data_") :])[1])
            return self.task(target, pages.wildcards_of(target)).is_current
        except VideosNeeded:
            return False

    def _data_tasks(self, dataset: str) -> tuple[list[Plan], list[Task[Job]]]:
        listed = listed_experiments(self.catalog)
        names = [name for name in listed if split_experiment(name, self.catalog)[0] == dataset]
        plans, data = list(map(self._experiment, names)), self._dataset(dataset)
        tasks = [data.index(), *data.frames[1]] if data.has_videos else [data.index()]
        for plan in plans:
            tasks += [plan.index, *plan.shard_tasks]
        return plans, tasks

    def input_targets(self, experiment: str) -> list[str]:
        plan = self._experiment(experiment)
        return self._targets_for([plan], [plan.index, *plan.shard_tasks])

    def before_jobs(self, *, on_cluster: bool) -> None:
        self._started, self._on_cluster = True, on_cluster
        self._prepare_jobs()
        housekeeping.remove_orphaned_tickets()

    def after_success(self) -> None:
        """Prunes the caches of the datasets that have their videos and have got new shards."""
        grown = {task.target.parts[2] for task in self._scheduled if task.job.stage in SHARD_STAGES}
        for data in (self._datasets[name] for name in grown if self._datasets[name].has_videos):
            in_use = housekeeping.caches_in_use(data, self.catalog)
            for folder in housekeeping.prune_caches(data.name, in_use):
                print(f"Removed {folder}, which no model reads any more.", file=sys.stderr)

    def prepare_to_fetch(self, dataset: str) -> None:
        """Issues the download's ticket, and forgets the plan that the videos will change."""
        task = fetching.fetch_task(dataset, self.catalog.params.downloads)
        tickets.issue(task.target, task.ticket)
        self._datasets.pop(dataset, None)
        self._experiments = {n: e for n, e in self._experiments.items() if e.data.name != dataset}

    def _targets_for(self, plans: list[Plan], tasks: list[Task[Job]]) -> list[str]:
        """The targets of tasks that prepare data for experiments which a later run trains."""
        runs = [run for plan in plans for run in plan.runs.values()]
        self._models_ahead += preparation.models_to_train(runs)
        if self._started:  # all at once, so that the disk is checked once for their sum
            for task in tasks:
                self._schedule(task)
            self._prepare_jobs()
        return [str(task.target) for task in dict.fromkeys(tasks)]

    def _prepare_jobs(self) -> None:
        """Checks that the jobs scheduled since the last call can succeed, before they start."""
        new = [task for task in self._scheduled if task.target not in self._prepared]
        self._prepared.update(task.target for task in new)
        if new:
            caps = self.catalog.params.frames
            preparation.check_disk(self._datasets.values(), self._scheduled, caps)
        if not self._on_cluster:
            preparation.check_gpu(new)
        models = [*self._models_ahead, *preparation.models_to_train(new)]
        preparation.check_backbones(each for each in models if each not in self._checked_models)
        preparation.fetch_encoders(new)
        self._checked_models += models
        self._models_ahead = []
        pages.withdraw(new)

    def _dataset(self, name: str) -> DatasetPlan:
        if name not in self._datasets:
            self._datasets[name] = DatasetPlan(name, self.catalog.params, frozenset(self._forced()))
        return self._datasets[name]

    def _index(self, dataset: str, protocol: str) -> None:
        """Plans a dataset's own index and, if `protocol` splits at random, that protocol's."""
        self._register(self._dataset(dataset).index())
        if protocol in {*get_args(Protocol)} - {OFFICIAL}:
            self._register(self._dataset(dataset).index(protocol))

    def _experiment(self, name: str, children: tuple[str, ...] = ()) -> Plan:
        """`children` are the experiments being planned that are fine-tuned from this one."""
        if name in children:
            raise InputError(
                f"params.yaml: {name} is fine-tuned from itself, through {children[-1]}. "
                "Remove the init_from of one of them."
            )
        if name not in self._experiments:
            dataset, model = split_experiment(name, self.catalog)
            try:
                data = self._dataset(dataset)
            except VideosNeeded:  # its backbones are checked before the download
                self._models_ahead.append(self.catalog.model(model, dataset))
                raise
            if self.catalog.model(model, dataset).finds_events:
                from actionmill.workflow.plan.events import EventsPlan  # it imports SciPy

                self._experiments[name] = EventsPlan(data, model, self.catalog)
            else:
                plan_of = partial(self._experiment, children=(*children, name))
                self._experiments[name] = ExperimentPlan(data, model, self.catalog, plan_of)
            self._register(self._experiments[name].report)
        return self._experiments[name]

    def _register(self, task: Task[Job]) -> None:
        if self._tasks.get(task.target) is not task:
            self._tasks[task.target] = task
            for each in task.inputs:
                self._register(each)

    def _schedule(self, task: Task[Job]) -> None:
        """Issues tickets for a task and for all before it that are not current."""
        if task.is_current or task in self._scheduled:
            return
        job = task.job
        if isinstance(job, FramesJob | WindowsJob) and not self._dataset(job.dataset).has_videos:
            raise VideosNeeded(job.dataset)
        for each in task.inputs:
            self._schedule(each)
        self._scheduled.add(task)
        self.job_counts[tickets.title_of(task.job.stage, task.target)] += 1
        tickets.issue(task.target, task.ticket)
        now = self._now.stat().st_mtime
        if os.path.lexists(task.target) and task.target.lstat().st_mtime >= now:
            os.utime(task.target, (1, 1), follow_symlinks=False)  # dated in the future

    def _announce(self, experiment: Plan) -> None:
        if experiment.name not in self._estimated:
            self._estimated.add(experiment.name)
            if sentence := preparation.describe_cost(experiment, self._cores):
                print(sentence, file=sys.stderr)
