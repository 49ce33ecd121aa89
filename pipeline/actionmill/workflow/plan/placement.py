"""Where a training or scoring job runs: on how many nodes, processes and GPUs."""

import os
from typing import NamedTuple, Self

from actionmill.config.settings import Runtime
from actionmill.runtime.nvidia import visible_gpus

SUBMITTED_VARIABLE = "ACTIONMILL_SUBMITTED"


class Placement(NamedTuple):
    nodes: int | None  # None for the job's own node, where nothing needs launching
    per_node: int
    wants_gpus: bool

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        nodes, _, per_node = str(runtime.devices).rpartition("x")
        return cls(int(nodes) if nodes else None, int(per_node), runtime.device in ("auto", "cuda"))

    @property
    def processes(self) -> int:
        return (self.nodes or 1) * self.per_node

    def for_one_process(self) -> Self:
        return self._replace(nodes=None, per_node=1)

    def encoder_threads(self, cores: int) -> int:
        """On a CPU two jobs run side by side, so that one encodes while the other loads weights."""
        on_gpus = self.wants_gpus and visible_gpus()
        return self.for_one_process().local_threads(cores) if on_gpus else max(1, cores // 2)

    def local_threads(self, cores: int) -> int:
        """A share of the cores that lets one job run on each set of GPUs."""
        side_by_side = len(visible_gpus()) // self.per_node if self.wants_gpus else 1
        return max(1, cores // max(1, side_by_side))

    def cluster_resources(self) -> dict[str, int | str | None]:
        """As the SLURM executor names them. It starts no step of its own for an `mpi` job."""
        if self.nodes is None:
            return {"nodes": 1, "gpu": self.per_node if self.wants_gpus else None}
        return {
            "nodes": self.nodes,
            "gres": f"gpu:{self.per_node}" if self.wants_gpus else None,
            "mpi": "srun",
            "tasks": max(2, self.processes),
            "tasks_per_gpu": 0,
        }


def is_submitted() -> bool:
    """Whether this job was sent to a cluster, which then has chosen its cores and GPUs."""
    return SUBMITTED_VARIABLE in os.environ
