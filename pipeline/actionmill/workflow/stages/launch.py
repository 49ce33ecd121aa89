"""Gives a training or scoring job its GPUs, and starts a process for each."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from actionmill.errors import InputError
from actionmill.workflow.plan.placement import Placement, is_submitted, visible_gpus

_NODE_VARIABLE = "ACTIONMILL_ON_NODE"


def is_rank() -> bool:
    """Whether `run_processes` started this process."""
    return "ACTIONMILL_RANK" in os.environ


def is_first() -> bool:
    return os.environ.get("ACTIONMILL_RANK", "0") == "0"


@contextmanager
def own_gpus(placement: Placement) -> Iterator[None]:
    """Holds GPUs that no other job on this machine has, from among those the user allows."""
    gpus = visible_gpus() if placement.wants_gpus and not (is_submitted() or is_rank()) else []
    if 0 < len(gpus) < placement.per_node:
        raise InputError(
            f"params.yaml: runtime.devices asks for {placement.per_node} GPUs, and {len(gpus)} "
            "can be seen here. Lower it."
        )
    with ExitStack() as locks:
        while gpus and not (taken := _try_to_lock(gpus, placement.per_node, locks)):
            time.sleep(1)
        if gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(taken)
        yield


def _try_to_lock(gpus: Sequence[str], count: int, locks: ExitStack) -> list[str]:
    """All or none, so that two jobs cannot wait for each other. A kill frees the locks."""
    taken: list[str] = []
    for gpu in gpus:
        name = f"actionmill-{os.getuid()}-gpu-{gpu.replace('/', '-')}.lock"
        file = locks.enter_context(Path(tempfile.gettempdir(), name).open("a"))  # noqa: SIM115
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken.append(gpu)
        if len(taken) == count:
            return taken
    locks.close()
    return []


def run_processes(placement: Placement, arguments: Sequence[str]) -> int:
    """Runs this job again in each of its processes, and gives the first failure's exit code."""
    command = [sys.executable, "-m", "actionmill.workflow.stages", *arguments]
    on_node = _NODE_VARIABLE in os.environ
    shared = {} if on_node else _meeting_point(placement)
    if placement.nodes and not on_node:
        if "SLURM_JOB_ID" not in os.environ:
            raise InputError(
                "params.yaml: runtime.devices names nodes, which needs a cluster. Use "
                "`--profile profiles/slurm`, or give a plain number."
            )
        nodes = [f"--nodes={placement.nodes}", f"--ntasks={placement.nodes}", "--ntasks-per-node=1"]
        srun = ["srun", *nodes, "--whole", "--kill-on-bad-exit"]
        return _wait(
            [subprocess.Popen(srun + command, env=os.environ | shared | {_NODE_VARIABLE: "1"})]
        )
    first = placement.per_node * int(os.environ["SLURM_NODEID"]) if on_node else 0
    processes = []
    for local in range(placement.per_node):
        rank = dict.fromkeys(["ACTIONMILL_RANK", "RANK"], str(first + local))
        environment = os.environ | shared | rank | {"LOCAL_RANK": str(local)}
        processes.append(subprocess.Popen(command, env=environment))
    return _wait(processes)


def _meeting_point(placement: Placement) -> dict[str, str]:
    host = socket.gethostname() if (placement.nodes or 1) > 1 else "127.0.0.1"
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    return {"MASTER_ADDR": host, "MASTER_PORT": str(port), "WORLD_SIZE": str(placement.processes)}


def _wait(processes: Sequence[subprocess.Popen[bytes]]) -> int:
    def pass_on(number: int, _: object) -> None:
        for process in processes:
            process.send_signal(number)

    signal.signal(signal.SIGTERM, pass_on)
    try:
        while True:
            codes = [process.poll() for process in processes]
            if any(codes) or None not in codes:
                return next(filter(None, codes), 0)
            time.sleep(0.05)
    finally:
        for process in processes:  # they would wait for the one that failed
            process.kill()
