"""What the jobs that run a network ask of a cluster, and watching them for pre-emption."""

import math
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


def requeue_preempted_jobs(seconds_apart: float) -> None:
    """From now on, puts this project's jobs back in the queue if SLURM ends them for another.

    Where pre-emption cancels a job, Snakemake would wait for it for ever.
    """
    started, project = int(time.time()), Path.cwd()
    listing = ["env", "SLURM_TIME_FORMAT=%s", "squeue", "--me", "--noheader", "--states=PREEMPTED"]

    def watch() -> None:
        while True:
            time.sleep(seconds_apart)
            found = subprocess.run([*listing, "--format=%A %V %Z"], capture_output=True, text=True)
            for job, submitted, folder in (row.split(" ", 2) for row in found.stdout.splitlines()):
                is_ours = int(submitted) >= started and Path(folder).resolve() == project
                if is_ours and not subprocess.run(["scontrol", "requeue", job]).returncode:
                    print(f"SLURM job {job} was pre-empted, and is queued again.", file=sys.stderr)

    threading.Thread(target=watch, daemon=True).start()
