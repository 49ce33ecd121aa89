"""Takes one shard's tiles from its cached frames."""

import logging
from pathlib import Path

from actionmill.video.derived import tile_packets
from actionmill.workflow.stages.derived import derive_shard

log = logging.getLogger(__name__)


def run(*, shard: Path, frames: Path, names: list[str], cache: int) -> None:
    videos = derive_shard(shard, frames, names, lambda video: tile_packets(video, cache))
    log.info("cached %d tiles each of %d videos", cache, videos)
