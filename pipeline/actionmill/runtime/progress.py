"""Progress bars with the time left.

A command draws its own. The jobs of a run share one terminal, so each writes its progress and its
messages to a file instead, and `workflow/display.py` draws them all.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

EVENTS_VARIABLE = "ACTIONMILL_EVENTS"  # the file that this job writes to
NOTICE = logging.INFO + 5  # the log level of results, which are shown beside the bars
_SECONDS_APART = 0.25


def send(**event: object) -> None:
    """Adds a line of JSON to the job's file of events, if it has one."""
    if file := os.environ.get(EVENTS_VARIABLE):
        with suppress(OSError), Path(file).open("a") as events:  # a full disk has its own error
            events.write(json.dumps(event) + "\n")


def create_bars() -> "Progress":
    """Bars on standard error, which vanish when they stop. Only a terminal shows them."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        speed_estimate_period=600,
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def counting(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Shows a bar that starts at `done`, and yields the function that advances it."""
    if EVENTS_VARIABLE not in os.environ and sys.stderr.isatty() and "RANK" not in os.environ:
        with create_bars() as bars:
            bar = bars.add_task(label, total=total, completed=done)
            yield lambda steps: bars.advance(bar, steps)
        return
    last_sent = 0.0

    def advance(steps: int) -> None:
        nonlocal done, last_sent
        done += steps
        if time.monotonic() > last_sent + _SECONDS_APART and os.environ.get("RANK", "0") == "0":
            last_sent = time.monotonic()
            send(label=label, done=done, total=total)

    advance(0)
    yield advance


def track(items: Iterable[T], label: str, total: int | None = None, done: int = 0) -> Iterator[T]:
    """Yields the items under a bar. `total` includes the `done` that an earlier run finished."""
    with counting(label, total, done) as advance:
        for item in items:
            yield item
            advance(1)
