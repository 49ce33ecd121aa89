"""Gives a training or scoring job its GPUs, and has torchrun start a process for each."""

import fcntl
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from actionmill.errors import InputError
from actionmill.workflow.plan.placement import Placement, is_submitted, visible_gpus

PAUSED = 75  # the customary exit code for "try again"
_ADDRESS_VARIABLE, _LAUNCHER_VARIABLE = "ACTIONMILL_ADDRESS", "ACTIONMILL_LAUNCHER"
_SECONDS_TO_SAVE = 300


def is_rank() -> bool:
    """Whether `run_processes` started this process."""
    return _LAUNCHER_VARIABLE in os.environ


def is_first() -> bool:
    return not is_rank() or os.environ["RANK"] == "0"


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
    if not placement.nodes:
        return _torchrun(command, placement, _free_address("127.0.0.1"), node=0)
    if address := os.environ.get(_ADDRESS_VARIABLE):
        return _torchrun(command, placement, address, int(os.environ["SLURM_NODEID"]))
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError(
            "params.yaml: runtime.devices names nodes, which needs a cluster. Use "
            "`--profile profiles/slurm`, or give a plain number."
        )
    address = _free_address(socket.gethostname() if placement.nodes > 1 else "127.0.0.1")
    nodes = [f"--nodes={placement.nodes}", f"--ntasks={placement.nodes}", "--ntasks-per-node=1"]
    srun = subprocess.Popen(
        ["srun", *nodes, "--whole", "--kill-on-bad-exit", *command],
        env=os.environ | {_ADDRESS_VARIABLE: address},
    )
    signal.signal(signal.SIGTERM, lambda *_: srun.terminate())
    return srun.wait()


def _free_address(host: str) -> str:
    with socket.create_server((host, 0)) as free:
        return f"{host}:{free.getsockname()[1]}"


def _torchrun(command: Sequence[str], placement: Placement, address: str, node: int) -> int:
    """Runs one node's ranks. Called in this process, torchrun prints no traceback of its own."""
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    nodes = placement.nodes or 1
    config = LaunchConfig(
        nodes,
        nodes,
        placement.per_node,
        run_id="actionmill",
        rdzv_backend="static",
        rdzv_endpoint=address,
        rdzv_configs={"rank": node},
        max_restarts=0,
        shutdown_timeout=_SECONDS_TO_SAVE,
    )
    os.environ[_LAUNCHER_VARIABLE] = str(os.getpid())
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    try:
        elastic_launch(config, command[0])(*command[1:])
    except ChildFailedError as failed:
        return failed.get_first_failure()[1].exitcode
    except SignalException:  # the ranks got the signal too, and have saved
        return PAUSED
    return 0


def end_with_launcher() -> None:
    """torchrun starts each rank in a session of its own, where a killed run would leave it."""

    def watch(launcher: int) -> None:
        while os.getppid() == launcher:
            time.sleep(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, args=[int(os.environ[_LAUNCHER_VARIABLE])], daemon=True).start()
