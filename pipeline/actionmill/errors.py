"""Errors that the user can put right."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MOST_NAMES_LISTED = 20
SHARED_MEMORY_REMEDY = (
    "Start Docker with --shm-size=8g, or give Kubernetes an emptyDir of medium Memory at /dev/shm. "
    "Or set runtime.workers to 0 in params.yaml, which is slower."
)
_REMEDIES = {
    # First, because the system's words for it are those for a full disk.
    f"The shared memory in /dev/shm is too small for the data loader. {SHARED_MEMORY_REMEDY}": (
        "shared memory",
        "</torch_",
    ),
    "The disk is full. Make room and run the command again: finished work is kept.": (
        "No space left on device",
        "Disk quota exceeded",
        "database or disk is full",
    ),
    # SQLite says no more than this when it has no room for its journal.
    "DVC cannot write its database. Make room on the disks of the project and of DVC's "
    "site_cache_dir (see `dvc doctor`), and run the command again: finished work is kept.": (
        "OperationalError: disk I/O error",
        "OperationalError: unable to open database file",
    ),
    "Out of memory. In params.yaml, set the model's train.micro_batch, or lower its "
    "train.batch_size or its inputs' size, or runtime.workers.": (
        "MemoryError",
        "allocate memory",
        "bad_alloc",
        "is killed by signal: Killed",
    ),
}


class InputError(Exception):
    """Bad input. The message names the file or setting and the remedy, and is shown as it is."""


class Paused(Exception):
    """A job has saved its work and stops early. The next one goes on from there."""

    out_of_time = False


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one, and the others."""
    names = sorted(valid)
    by_lower_case = {valid_name.lower(): valid_name for valid_name in names}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    if not nearest:
        return "There is none to choose from."
    others = f" Valid: {', '.join(names)}." if len(names) <= _MOST_NAMES_LISTED else ""
    return f"Did you mean '{by_lower_case[nearest[0]]}'?{others}"


def printable(text: str) -> str:
    """Users' names with their control characters and stray bytes spelled out, for a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def first_line(error: Exception) -> str:
    """A library's error, short enough to quote in one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:150]


def check_format(path: object, found: object, supported: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if found not in range(1, supported + 1):
        raise InputError(
            f"{path} has format version {found}, and this actionmill reads up to version "
            f"{supported}. Upgrade actionmill."
        )


def explanation_of(error: BaseException) -> str | None:
    """Libraries wrap a full disk or memory in errors of their own, so their texts are searched."""

    def causes(cause: BaseException | None) -> Iterator[str]:
        while cause:
            yield f"{type(cause).__name__}: {cause}"
            cause = cause.__cause__ or cause.__context__

    if isinstance(error, InputError):
        return str(error)
    told = " ".join(causes(error))
    known = (remedy for remedy, signs in _REMEDIES.items() if any(s in told for s in signs))
    return next(known, str(error) if isinstance(error, OSError) else None)


@contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    """Ends the program with the message alone, without a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {explanation_of(error)}", file=sys.stderr)
        sys.exit(1)
