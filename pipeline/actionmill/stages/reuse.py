"""A trained model is dear: it is never trained twice, and never dropped unrecorded."""

import hashlib
import logging
import shutil
from pathlib import Path

from actionmill.files import file_digest, replacing
from actionmill.planning.task import Job, read_stamp
from actionmill.runs import RunFolder

log = logging.getLogger(__name__)

MODELS = Path("models")
REPLACED = MODELS / "replaced"


def copy_equal_run(job: Job, folder: RunFolder) -> bool:
    """Takes the model from an experiment that has trained the same run, if there is one."""
    stamps = [*MODELS.glob("*/split*/model.stamp"), *REPLACED.glob("*/split*/model.stamp")]
    for other in (RunFolder(path.parent) for path in sorted(stamps)):
        stamp = read_stamp(other.model_stamp)
        if stamp is None or (stamp["key"], stamp["made_from"]) != job.expected():
            continue
        found = {file.name: file_digest(file) for file in other.model_files if file.exists()}
        if found == stamp["files"]:
            keep_aside(folder)
            _copy(other.model_files, folder.path)
            log.info("took the same run from %s", other.path)
            return True
    return False


def keep_aside(folder: RunFolder) -> None:
    """Copies a model that is about to be replaced to models/replaced, unless DVC has it."""
    if not folder.weights.exists() or _is_in_dvc_cache(folder.weights):
        return
    name = f"{folder.path.name}-{file_digest(folder.weights)[:8]}"
    aside = REPLACED / folder.path.parent.name / name
    _copy(tuple(filter(Path.exists, [*folder.model_files, folder.model_stamp])), aside)
    log.info("kept the model that this one replaces in %s", aside)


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
