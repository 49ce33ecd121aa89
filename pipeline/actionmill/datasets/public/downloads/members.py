"""The record and the error that the readers of all archive formats share."""

from collections.abc import Iterator
from typing import NamedTuple

CHUNK_BYTES = 2**20


class Member(NamedTuple):
    name: str
    content: Iterator[bytes] | None  # None for a link or a device; read it before the next member


class ArchiveError(Exception):
    """Says in a few words why an archive cannot be unpacked."""
