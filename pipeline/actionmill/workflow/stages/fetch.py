"""Brings a dataset's videos to data/raw, which no tool owns or may delete."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from actionmill.datasets.layouts import RAW
from actionmill.datasets.public import demo
from actionmill.datasets.public.downloads.assembly import Assembly
from actionmill.datasets.public.downloads.sources import CONTENTS
from actionmill.datasets.scan import scan
from actionmill.errors import InputError
from actionmill.workflow.jobs import Context, FetchJob

log = logging.getLogger(__name__)


def run(job: FetchJob, context: Context) -> None:
    folder = RAW / job.dataset
    if job.dataset == "demo":
        _generate_demo(folder)
    else:
        Assembly(folder, CONTENTS[job.dataset], job.mirror).complete()
        log.info("the videos are in %s", folder)
    job.marker.parent.mkdir(parents=True, exist_ok=True)
    job.marker.touch()


def _generate_demo(folder: Path) -> None:
    """Whole or not at all, since half a dataset would pass for a small one."""
    RAW.mkdir(parents=True, exist_ok=True)
    scratch, target = Path(".work/demo"), folder.resolve()
    shutil.rmtree(scratch, ignore_errors=True)
    demo.generate(scratch)
    if not scan(folder).videos:  # a queued experiment may have been quicker
        _move_whole(scratch, target)
    shutil.rmtree(scratch, ignore_errors=True)
    log.info("generated the videos in %s", folder)


def _move_whole(source: Path, target: Path) -> None:
    """A rename cannot cross disks, so there a copy is staged, outside data/raw if possible."""
    with suppress(OSError):
        source.rename(target)
        return
    for place in (RAW.resolve().parent, target.parent):
        staged = place / ".actionmill-demo.partial"
        shutil.rmtree(staged, ignore_errors=True)
        try:
            shutil.copytree(source, staged, copy_function=shutil.copyfile).rename(target)
            return
        except OSError as error:
            reason = error.strerror or error
        finally:
            shutil.rmtree(staged, ignore_errors=True)
    raise InputError(f"The demo cannot be put in {target}: {reason}. Make room for it there.")
