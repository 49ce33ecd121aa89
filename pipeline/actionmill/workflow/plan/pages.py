"""The pages' part of the graph: one for each experiment and study, and the overview of all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from actionmill.datasets.layouts import RAW
from actionmill.errors import InputError
from actionmill.report.exports import Exports
from actionmill.storage.paths import ReportFiles, StudyFiles
from actionmill.workflow.jobs import (
    DetectionPageJob,
    Job,
    OverviewJob,
    PageJob,
    StudyJob,
    StudyPageJob,
)
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.dataset import VideosNeeded
from actionmill.workflow.plan.task import Task

OVERVIEW = Path("reports/index.html")
_SUMMARIES = ("reports/*_*.json", "reports/studies/*.json")

Planner = Callable[[str, Mapping[str, str]], Task[Job]]


def wildcards_of(target: Path | str) -> dict[str, str]:
    """The experiment or the study that a summary or a page belongs to."""
    path = Path(target)
    return {"study" if path.parent.name == "studies" else "experiment": path.stem}


def experiment_page(plan: Plan) -> Task[Job]:
    """With clips, unless the frames are gone and there are no videos to make them from.

    It makes its few clips' tiles and flow itself, so that it never waits for a dataset's.
    """
    files, runs = ReportFiles(plan.report.target), plan.runs
    if not plan.has_top1:
        return _detection_page(plan, files)
    page, (frames, frame_tasks) = _page_of(files.summary), plan.data.frames
    folders = {split: run.job.folder for split, run in runs.items()}
    features, cache_tasks = {}, frame_tasks
    for name, settings in plan.model.inputs.encoders().items():
        features[name], tasks = plan.data.features(settings)
        cache_tasks += tasks
    code = next(iter(runs.values())).job.code

    def task(caches: tuple[Task[Job], ...]) -> Task[Job]:
        return plan.data.task(
            PageJob(
                files,
                page,
                folders,
                plan.model,
                code,
                frames if caches else None,
                plan.index.target,
                features,
            ),
            page,
            files.folder / "page.stamp",
            (page,),
            keyed_on=None,
            sources=(plan.report, *runs.values()),
            caches=caches,
        )

    with_clips = task(cache_tasks)
    if (
        plan.data.has_videos
        or with_clips.is_current
        or all(t.ticket.is_done() for t in frame_tasks)
    ):
        return with_clips
    return task(())


def _detection_page(plan: Plan, files: ReportFiles) -> Task[Job]:
    page, videos = _page_of(files.summary), RAW / plan.data.name if plan.data.has_videos else None
    job, stamp = DetectionPageJob(files, page, videos, plan.data.fps), files.folder / "page.stamp"
    return plan.data.task(job, page, stamp, (page,), keyed_on=None, sources=(plan.report,))


def study_page(study: Task[Job]) -> Task[Job]:
    files = StudyFiles(study.target)
    page = _page_of(files.summary)
    return Task(
        StudyPageJob(files, page),
        page,
        files.folder / "page.stamp",
        (page, *Exports(files.folder).all),
        keyed_on=None,
        sources=(study,),
        forced=study.forced,
    )


def overview(plan: Planner, asked: Iterable[str], forced: frozenset[str]) -> Task[Job]:
    """Lists what is current, and what the targets in `asked` are about to make current."""

    @cache
    def unforced(task: Task[Job]) -> Task[Job]:
        """Forcing the overview must neither retrain a result nor make it look stale."""
        sources, caches = (tuple(map(unforced, each)) for each in (task.sources, task.caches))
        return replace(task, sources=sources, caches=caches, forced=frozenset())

    wanted = [plan(str(path), wildcards_of(path)) for path in map(Path, asked) if _is_listed(path)]
    listed = {task.target: task for task in _reports_behind(wanted)}
    summaries = {path for pattern in _SUMMARIES for path in Path().glob(pattern)}
    summaries |= {path for path in listed if path.suffix == ".json"}
    for path in {*summaries, *map(_page_of, summaries)} - listed.keys():
        with suppress(InputError, VideosNeeded):  # its model or dataset is no longer there
            if path.exists() and (task := unforced(plan(str(path), wildcards_of(path)))).is_current:
                listed[path] = task
    current, stale = sorted(listed), sorted(summaries - listed.keys())
    return Task(
        OverviewJob(current, stale, OVERVIEW),
        OVERVIEW,
        Path(".work/overview.stamp"),
        (OVERVIEW,),
        keyed_on=[list(map(str, paths)) for paths in (current, stale)],
        sources=tuple(listed[path] for path in current),
        forced=forced,
    )


def withdraw(tasks: Iterable[Task[Job]]) -> None:
    """Removes the reports to be rebuilt and the pages that show them.

    None may pass as current if a job fails.
    """
    for task in tasks:
        files = {*task.files, _page_of(task.target)}
        if isinstance(task.job, StudyJob):
            files.update(study_page(task).files)
        for file in files:
            if file.is_relative_to(OVERVIEW.parent) and file.exists():
                file.unlink()
                OVERVIEW.unlink(missing_ok=True)


def _page_of(summary: Path) -> Path:
    return summary.with_suffix(".html")


def _is_listed(path: Path) -> bool:
    is_report = path.suffix in (".json", ".html") and path.is_relative_to(OVERVIEW.parent)
    return is_report and any(map(path.with_suffix(".json").match, _SUMMARIES))


def _reports_behind(tasks: Iterable[Task[Job]]) -> Iterator[Task[Job]]:
    for task in tasks:
        if _is_listed(task.target):
            yield task
            yield from _reports_behind(task.sources)
