"""Hands each job its settings, so that editing params.yaml cannot change a job that waits."""

import os
import pickle
from pathlib import Path

from actionmill.files import digest
from actionmill.planning.task import Job

FOLDER_VARIABLE = "ACTIONMILL_TICKETS"


def _path(target: Path) -> Path:
    return Path(os.environ[FOLDER_VARIABLE], f"{digest(str(target))[:16]}.job")


def issue(target: Path, job: Job) -> None:
    _path(target).write_bytes(pickle.dumps(job))


def redeem(target: Path) -> Job | None:
    """The job that builds `target`; None if the plan found it current."""
    path = _path(target)
    return pickle.loads(path.read_bytes()) if path.exists() else None
