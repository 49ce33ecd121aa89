"""Keeps Python's cycle collector from slowing a command's start and end."""

import atexit
import gc


def collect_rarely() -> None:
    """For entry points only, since it holds for the whole process.

    Importing torch or planning a large dataset makes a million objects that live to the end. Each
    full collection walks them all, and so would the one at exit: a third of such a command's time.
    """
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)
