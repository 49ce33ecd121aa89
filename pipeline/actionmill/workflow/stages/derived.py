"""What the stages that work from cached frames share."""

from collections.abc import Callable, Iterator
from pathlib import Path

from actionmill.storage.shards.reader import Shard
from actionmill.storage.shards.writer import write_shard
from actionmill.video.packets import PackedVideo, Packet


def derive_shard(
    shard: Path, frames: Path, names: list[str], derive: Callable[[PackedVideo], Iterator[Packet]]
) -> int:
    """Writes what `derive` makes of each readable video of a frame shard; returns their number."""
    source = Shard(frames)
    readable = [name for name in names if not source.rejection(name)]
    write_shard(shard, ((name, derive(source.video(name))) for name in readable))
    return len(readable)
