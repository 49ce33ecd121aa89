"""Atomic writes of text, JSON and CSV files, and cached SHA-256 digests."""

import csv
import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from actionmill.errors import InputError, check_format

# A spreadsheet runs a cell that starts with one of these; an apostrophe in front keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` if the block succeeds.

    Never writing in place also protects DVC's cache, of which `path` may be a link.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in path.parent.glob(f"{glob.escape(path.name)}.*.partial"):
        abandoned.unlink(missing_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_new_output(path: Path, *suffixes: str, option: str = "--output") -> None:
    """Refuses a file that a command is told to write, unless it is new and of the right kind."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in {' or '.join(suffixes)}, and {path} does not.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Remove it, or name another with {option}.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def stored_json(path: Path, supported: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Yields a versioned JSON file's content. A bad key or type in the block counts as damage."""
    try:
        content = read_json(path)
        check_format(path, content.pop("format"), supported)
        yield content
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. {remedy}") from None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(as_text, row) for row in rows)


def as_text(cell: object) -> object:
    """Escapes a string that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a table that `write_csv` wrote."""
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        return [
            {column: cell.removeprefix("'") for column, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def digest(*values: object) -> str:
    """SHA-256 of plain data."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def remembered_digests(
    memo: Path | None, compute: Callable[[str], Any] = file_digest
) -> Iterator["DigestMemo"]:
    """Yields the digests cached in the file `memo`, if one is given, and saves new ones there.

    `compute` may give another fact about a file that is slow to find, such as a video's length.
    """
    known: dict[str, list[Any]] = {}
    with suppress(FileNotFoundError, AttributeError, ValueError):
        stored = read_json(memo) if memo else {}
        known = {path: row for path, row in stored.items() if isinstance(row, list)}
    digests = DigestMemo(dict(known), compute)
    try:
        yield digests
    finally:
        if memo and digests.known != known:
            with suppress(OSError):  # as when two jobs write it at once; it only saves time
                write_json(memo, digests.known, indent=None)


class DigestMemo:
    """File digests, computed again only when the file system shows that a file was written."""

    def __init__(
        self, known: dict[str, list[Any]], compute: Callable[[str], Any] = file_digest
    ) -> None:
        self.known, self._compute = known, compute

    def only(self, paths: Iterable[str]) -> "DigestMemo":
        return DigestMemo({path: self.known[path] for path in paths if path in self.known})

    def of(self, path: str) -> tuple[int, Any]:
        """A file's size and digest."""
        stat = os.stat(path)  # noqa: PTH116 (a Path for each of 260,000 videos takes seconds)
        # The change time reveals a replacement that kept the size and modification time.
        signature = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        if self.known.get(path, [])[:-1] != signature:
            self.known[path] = [*signature, self._compute(path)]
        return stat.st_size, self.known[path][-1]
