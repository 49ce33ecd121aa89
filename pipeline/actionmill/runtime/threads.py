"""Keeps torch's idle threads from burning the cores that another program needs."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

_setting = threading.Lock()


def limit_spinning() -> None:
    """Call it before torch is imported, which is when OpenMP reads its settings.

    By default a thread spins for milliseconds while it waits for the others. On busy cores those
    are often not running, so the job takes several times the processor time.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def usable_cores() -> int:
    import joblib  # slow to import; it knows the limits of containers

    return int(joblib.cpu_count())


def limit_this_thread(threads: int) -> None:
    """Has torch use so many threads for this thread's work, and as before for all other work."""
    import torch

    # torch keeps a number for each thread, and gives new threads the number that was set last.
    with _setting, ThreadPoolExecutor(1) as other:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        other.submit(torch.set_num_threads, before).result()
