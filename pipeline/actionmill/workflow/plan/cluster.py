"""What the jobs that run a network ask of a cluster, and watching them for pre-emption."""

import math
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from actionmill.workflow.jobs import NetworkJob, TrainJob
from actionmill.workflow.plan.placement import Placement

# Megabytes. A process holds torch, CUDA's libraries and perhaps the compiler.
_PROCESS, _LOADER_WORKER, _TRAINING_ON_A_CPU, _AUTO = 8000, 300, 24_000, 8000
_LOADER_WORKERS = 12  # for each process, as profiles/slurm has it
_ITEMS_PER_WORKER = 4  # two are fetched ahead, and each is copied to pinned memory
_WIDESCREEN = 16 / 9  # test frames reach the network's process uncropped
_ACTIVATION_BYTES_PER_VALUE = 1000  # in scoring on a CPU; HTB-ResNeSt's, the largest


def memory_mb(job: NetworkJob) -> int:
    """For one node. It grows with the node's processes, and with the model's inputs."""
    model, placement = job.model, Placement.of(job.runtime)
    if model.is_auto:
        return _AUTO
    values = sum(math.prod(each.shape) for each in model.inputs.declared().values())
    if isinstance(job, TrainJob):  # on a CPU it recomputes activations that do not fit
        item, activations = (
            values * model.train.batch_size / placement.processes,
            _TRAINING_ON_A_CPU,
        )
    else:
        view = values * model.test.enlarge**2
        item = view * model.test.clips * _WIDESCREEN
        activations = math.ceil(view * _ACTIVATION_BYTES_PER_VALUE / 1e6)
    # A value travels as at most one byte.
    loading = _LOADER_WORKERS * (_LOADER_WORKER + _ITEMS_PER_WORKER * item / 1e6)
    needed = _PROCESS + (loading if placement.wants_gpus else activations)
    return placement.per_node * 1000 * math.ceil(needed / 1000)


def watch_for_preemption(seconds_apart: float) -> None:
    """Where pre-emption cancels a job, Snakemake would wait for it for ever."""

    def watch(started: int) -> None:
        while True:
            time.sleep(seconds_apart)
            requeue_preempted(submitted_after=started)

    threading.Thread(target=watch, args=[int(time.time())], daemon=True).start()


def requeue_preempted(*, submitted_after: int) -> None:
    """Puts this project's jobs back in the queue if SLURM has ended them for another's sake."""
    listing = subprocess.run(
        ["squeue", "--me", "--noheader", "--states=PREEMPTED", "--format=%A %V %Z"],
        env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
        capture_output=True,
        text=True,
    )
    for job, submitted, folder in (row.split(" ", 2) for row in listing.stdout.splitlines()):
        is_ours = int(submitted) >= submitted_after and Path(folder).resolve() == Path.cwd()
        if is_ours and not subprocess.run(["scontrol", "requeue", job]).returncode:
            print(f"SLURM job {job} was pre-empted, and is queued again.", file=sys.stderr)
