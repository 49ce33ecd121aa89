"""Names that the writer, the reader and the plan share. See docs/reference/formats.md."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1
PACKET_COLUMNS = {"seconds": "<f8", "sizes": "<u4", "kinds": "u1", "repeats": "u1"}


def clip_id(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest().encode()


def shard_of(name: str, count: int) -> int:
    return int(clip_id(name), 16) % count


@dataclass(frozen=True)
class ShardSet:
    """A folder of shards that together hold one cache of a dataset."""

    folder: Path
    count: int

    def absolute(self) -> "ShardSet":
        return ShardSet(self.folder.absolute(), self.count)

    def path(self, number: int) -> Path:
        return self.folder / f"{number:04}.h5"
