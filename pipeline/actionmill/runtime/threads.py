"""Keeps torch's idle threads from burning the cores that another program needs."""

import os


def limit_spinning() -> None:
    """Call it before torch is imported, which is when OpenMP reads its settings.

    By default a thread spins for milliseconds while it waits for the others. On busy cores those
    are often not running, so the job takes several times the processor time.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
