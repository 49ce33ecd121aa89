"""What a job asks of SLURM: its cores, its time limit, and another turn."""

import math
import os
import subprocess
import time

from actionmill.workflow.plan.placement import is_submitted

_MOST_SECONDS_TO_SAVE = 300


def _job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") if is_submitted() else None


def cores_on_node() -> int | None:
    return int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) or None if _job_id() else None


def time_to_pause() -> float:
    """The clock time at which to save, safely before the job's time limit."""
    if not (job := _job_id()):
        return math.inf
    end = subprocess.run(
        ["squeue", "--noheader", f"--jobs={job}", "--format=%e"],
        env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
        capture_output=True,
        text=True,
    ).stdout.strip()
    if not end.isdecimal():  # no limit
        return math.inf
    return int(end) - min(_MOST_SECONDS_TO_SAVE, (int(end) - time.time()) / 3)


def requeue() -> None:
    """Has the job start again under its own number, which uses up none of Snakemake's retries."""
    if (job := _job_id()) and not subprocess.run(["scontrol", "requeue", job]).returncode:
        time.sleep(60)  # SLURM ends this process
