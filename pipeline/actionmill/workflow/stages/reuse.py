"""Reuses the result of an equal training, and keeps a model that a new one replaces."""

import hashlib
import logging
import shutil
from pathlib import Path

from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import file_digest, replacing
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.paths import RunFolder
from actionmill.workflow.jobs import TrainJob
from actionmill.workflow.plan.stamps import Ticket, read_stamp

log = logging.getLogger(__name__)

MODELS = Path("models")
REPLACED = MODELS / "replaced"


def copy_equal_result(ticket: Ticket) -> bool:
    """Takes a model or its scores from an experiment that has the same, if there is one."""
    pattern, folder = f"*/split*/{ticket.stamp.name}", ticket.stamp.parent
    for path in sorted([*MODELS.glob(pattern), *REPLACED.glob(pattern)]):
        stamp, files = read_stamp(path), tuple(path.with_name(file.name) for file in ticket.files)
        if ticket.was_stamped(stamp) and stamp["files"] == {
            file.name: file_digest(file) for file in files if file.exists()
        }:
            if isinstance(ticket.job, TrainJob):
                keep_aside(RunFolder(folder))
            _copy(files, folder)
            if isinstance(ticket.job, TrainJob):
                mark_trained(RunFolder(folder), ticket.job.model.test)
            log.log(NOTICE, "took the same run from %s", path.parent)
            return True
    return False


def keep_aside(folder: RunFolder) -> None:
    """Copies a model that is about to be replaced to models/replaced, unless DVC has it."""
    if not folder.weights.exists() or _is_in_dvc_cache(folder.weights):
        return
    name = f"{folder.path.name}-{file_digest(folder.weights)[:8]}"
    aside = REPLACED / folder.path.parent.name / name
    _copy(
        tuple(filter(Path.exists, [*folder.model_files, folder.model_stamp, folder.inference])),
        aside,
    )
    log.log(NOTICE, "kept the model that this one replaces in %s", aside)


def _copy(files: tuple[Path, ...], folder: Path) -> None:
    for file in files:
        with replacing(folder / file.name) as partial:
            shutil.copyfile(file, partial)


def _is_in_dvc_cache(file: Path) -> bool:
    from dvc.exceptions import DvcException  # slow to import, and a first training needs none
    from dvc.repo import Repo

    md5 = hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()
    try:
        with Repo() as repo:
            return bool(repo.cache.local.exists(md5))
    except DvcException:  # not a DVC project
        return False
