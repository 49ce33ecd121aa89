"""Takes one shard's super-image tiles from its cached frames."""

import logging
from pathlib import Path

from actionmill.shards.reader import Shard
from actionmill.shards.writer import write_shard
from actionmill.video.packets import compress
from actionmill.video.tiles import tiles

log = logging.getLogger(__name__)


def run(*, shard: Path, frames: Path, names: list[str], count: int) -> None:
    source = Shard(frames)
    readable = [name for name in names if not source.rejection(name)]
    write_shard(shard, ((name, compress(tiles(source.video(name), count))) for name in readable))
    log.info("cached %d tiles each of %d videos", count, len(readable))
