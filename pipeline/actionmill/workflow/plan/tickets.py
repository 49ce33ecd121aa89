"""Hands each job its settings, so that editing params.yaml cannot change a job that waits."""

import os
import pickle
from pathlib import Path

from actionmill.config.settings import Runtime
from actionmill.storage.files import digest
from actionmill.workflow.plan.stamps import Ticket

FOLDER_VARIABLE = "ACTIONMILL_TICKETS"
FRONT_VARIABLE = "ACTIONMILL_FRONT"  # set by `actionmill train`, which prints the results itself
DISPLAY_VARIABLE = "ACTIONMILL_DISPLAY"  # set while the main process shows the jobs' progress


def _path(target: Path) -> Path:
    return Path(os.environ[FOLDER_VARIABLE], f"{digest(str(target))[:16]}.job")


def issue(target: Path, ticket: Ticket) -> None:
    _path(target).write_bytes(pickle.dumps(ticket))


def announce(runtime: Runtime) -> None:
    """For the Snakemake of a submitted job, which must not read params.yaml either."""
    Path(os.environ[FOLDER_VARIABLE], "runtime.json").write_text(runtime.model_dump_json())


def announced_runtime() -> Runtime:
    return Runtime.model_validate_json(
        Path(os.environ[FOLDER_VARIABLE], "runtime.json").read_text()
    )


def redeem(target: Path) -> Ticket | None:
    """The ticket that builds `target`; None if the plan found it current."""
    path = _path(target)
    return pickle.loads(path.read_bytes()) if path.exists() else None


def events_file(target: Path) -> Path:
    """Where the job for `target` reports its progress."""
    return Path(os.environ[FOLDER_VARIABLE], "events", f"{_path(target).stem}-{os.getpid()}")


def event_files() -> list[Path]:
    """Those of the running jobs, in the order in which they were last written."""
    files = Path(os.environ[FOLDER_VARIABLE], "events").glob("*")
    return sorted(files, key=lambda file: file.stat().st_mtime_ns)


def title_of(stage: str, target: Path) -> str:
    """What a job's progress bar is called. The shards of one cache share theirs."""
    if target.parts[0] == "models":
        return f"{stage} {target.parts[1]} {target.parts[2]}"
    return f"{stage} {target.parts[2] if len(target.parts) > 3 else target.stem}"
