"""What every benchmark shares: the result row and side-by-side timing."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from actionmill.models.catalog import Catalog
from actionmill.models.model_settings import Model
from actionmill.runtime.threads import limit_spinning
from actionmill.workflow.project import template


@dataclass(frozen=True)
class Row:
    """One comparison. Lower is better for both figures, so the ratio is peer over ours."""

    work: str
    peer_name: str
    peer: float
    ours: float
    unit: str
    target: float
    remark: str = ""
    good_enough: bool = True  # whether our result is as exact as the target demands

    @property
    def is_met(self) -> bool:
        return self.good_enough and self.peer / self.ours >= self.target


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Cost(NamedTuple):
    seconds: float
    core_seconds: float
    peak_bytes: int  # of the largest process

    def __str__(self) -> str:
        return (
            f"{self.seconds:.1f} s ({self.core_seconds:.1f} of CPU), {self.peak_bytes / 1e9:.2f} GB"
        )


def cold_start(command: Sequence[object], folder: Path | None = None) -> Cost:
    """What a command costs in a new process."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-3000:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit
    )


def race(*contenders: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each contender's best time. They take turns, so a noisy moment does not favour one."""
    times = [[seconds(contender) for contender in contenders] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


Work = Callable[[], object]


def race_apart(*makers: Callable[[], Work], rounds: int = 3) -> list[float]:
    """Each contender gets a process, because tuning changes the allocator of the one it is in."""
    with ExitStack() as stack:
        contenders = []
        stack.enter_context(mock.patch.dict(os.environ))
        for maker in makers:
            if maker is makers[-1]:  # ours, which runs as a job does
                limit_spinning()
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            pool.submit(_prepare, maker).result()
            contenders.append(lambda pool=pool: pool.submit(_work).result())
        return race(*contenders, rounds=rounds)


_prepared: list[Work] = []


def _prepare(maker: Callable[[], Work]) -> None:
    _prepared.append(maker())
    _work()  # compiles and warms up


def _work() -> None:
    import torch

    _prepared[0]()
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def shipped_model(name: str) -> Model:
    return Catalog(template() / "params.yaml").model(name)
