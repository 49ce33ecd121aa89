"""Has torchrun start a training or scoring job's processes, on one node or on several."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from actionmill.errors import InputError
from actionmill.workflow.plan.placement import Placement

PAUSED = 75  # the customary exit code for "try again"
_PORT_VARIABLE, _LAUNCHER_VARIABLE = "ACTIONMILL_PORT", "ACTIONMILL_LAUNCHER"
_SECONDS_TO_SAVE = 300


def is_rank() -> bool:
    """Whether `run_processes` started this process."""
    return _LAUNCHER_VARIABLE in os.environ


def is_first() -> bool:
    return not is_rank() or os.environ["RANK"] == "0"


def run_processes(placement: Placement, arguments: Sequence[str]) -> int:
    """Runs this job again in each of its processes, and gives the first failure's exit code."""
    command = [sys.executable, "-m", "actionmill.workflow.stages", *arguments]
    if not placement.nodes:
        return _torchrun(command, placement, f"127.0.0.1:{_free_port()}", node=0)
    if port := os.environ.get(_PORT_VARIABLE):
        # Where SLURM itself reaches the first node, whose host name may not resolve from here.
        address = f"{os.environ['SLURM_LAUNCH_NODE_IPADDR']}:{port}"
        return _torchrun(command, placement, address, int(os.environ["SLURM_NODEID"]))
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError(
            "params.yaml: runtime.devices names nodes, which needs a cluster. Use "
            "`--profile profiles/slurm`, or give a plain number."
        )
    nodes = [f"--nodes={placement.nodes}", f"--ntasks={placement.nodes}", "--ntasks-per-node=1"]
    srun = subprocess.Popen(
        ["srun", *nodes, "--whole", "--kill-on-bad-exit", *command],
        env=os.environ | {_PORT_VARIABLE: str(_free_port())},
    )
    signal.signal(signal.SIGTERM, lambda *_: srun.terminate())
    return srun.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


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
