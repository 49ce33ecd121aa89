"""The result of one check."""

from typing import NamedTuple


class Finding(NamedTuple):
    text: str
    remedy: str | None = None  # None if all is well
