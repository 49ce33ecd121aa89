"""Keeps the jobs on one machine, also those of other projects, from sharing a GPU."""

import fcntl
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from actionmill.errors import InputError
from actionmill.runtime import nvidia
from actionmill.runtime.progress import NOTICE
from actionmill.workflow.plan.placement import Placement, is_submitted
from actionmill.workflow.stages.launch import is_rank

log = logging.getLogger(__name__)


@contextmanager
def own_gpus(placement: Placement) -> Iterator[None]:
    """Holds GPUs that no other job has, from among those that the user allows."""
    chooses = placement.wants_gpus and not (is_submitted() or is_rank())
    names = nvidia.visible_gpus() if chooses else []
    gpus = dict(zip(names, nvidia.visible_uuids(), strict=False)) if names else {}
    if 0 < len(gpus) < placement.per_node:
        raise InputError(
            f"params.yaml: runtime.devices asks for {placement.per_node} GPUs, and {len(gpus)} "
            "can be seen here. Lower it."
        )
    with ExitStack() as locks:
        if gpus:
            if not (taken := _try_to_lock(gpus, placement.per_node, locks)):
                log.log(NOTICE, "Waiting for a GPU: other actionmill jobs are using them.")
            while not taken:
                time.sleep(1)
                taken = _try_to_lock(gpus, placement.per_node, locks)
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(taken)
        yield


def _try_to_lock(uuid_by_name: Mapping[str, str], count: int, locks: ExitStack) -> list[str]:
    """All or none, so that two jobs cannot wait for each other. A kill frees the locks."""
    taken: list[str] = []
    for name, uuid in uuid_by_name.items():
        path = Path(tempfile.gettempdir(), f"actionmill-{os.getuid()}-gpu-{uuid}.lock")
        file = locks.enter_context(path.open("a"))
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken.append(name)
        if len(taken) == count:
            return taken
    locks.close()
    return []
