"""What every benchmark shares: the result row and side-by-side timing."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from actionmill.params import Catalog
from actionmill.project import template
from actionmill.settings import Model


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


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*contenders: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each contender's best time. They take turns, so a noisy moment does not favour one."""
    times = [[seconds(contender) for contender in contenders] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def shipped_model(name: str) -> Model:
    return Catalog(template() / "params.yaml").model(name)
