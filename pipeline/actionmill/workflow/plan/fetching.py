"""Whether a dataset without videos may be downloaded, and the job that does it."""

from pathlib import Path

from actionmill.config.settings import Downloads
from actionmill.datasets.layouts import RAW, require_layout
from actionmill.errors import InputError
from actionmill.workflow.jobs import FetchJob
from actionmill.workflow.plan.task import Task

MARKERS = Path(".work/fetched")


def fetch_task(dataset: str, downloads: Downloads) -> Task[FetchJob]:
    folder = RAW / dataset
    if not require_layout(dataset).can_fetch:
        raise InputError(
            f"There are no videos in {folder}. Put {require_layout(dataset).contents} "
            "there, or a link to them. If they were there, reconnect their drive."
        )
    if not getattr(downloads, dataset, True):
        raise InputError(
            f"There are no videos in {folder}. To download them, which takes hundreds of "
            f"gigabytes, set downloads.{dataset} to true in params.yaml."
        )
    marker = MARKERS / dataset
    job = FetchJob(dataset, marker, downloads.mirror)
    return Task(job, marker, marker.with_name(f"{dataset}.stamp"), (), keyed_on=None)
