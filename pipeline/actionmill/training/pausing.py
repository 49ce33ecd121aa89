"""Tells the loop when to save and stop: on SIGTERM, or when time is up."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from actionmill.errors import Paused


@contextmanager
def pausing(deadline: float) -> Iterator[Callable[[], bool]]:
    told = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: told.set())
    try:
        yield lambda: told.is_set() or time.time() >= deadline
    except Paused as paused:
        paused.out_of_time = time.time() >= deadline
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
