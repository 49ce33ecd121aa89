"""Computes one shard's optical flow from its cached frames."""

import logging
from pathlib import Path

import cv2

from actionmill.settings import FlowCache
from actionmill.stages.derived import derive_shard
from actionmill.video.flow_cache import flow_pictures
from actionmill.video.packets import FLOW_CODEC, compress

log = logging.getLogger(__name__)


def run(*, shard: Path, frames: Path, names: list[str], cache: FlowCache) -> None:
    cv2.setNumThreads(0)  # a job has one core
    videos = derive_shard(
        shard, frames, names, lambda video: compress(flow_pictures(video, cache), FLOW_CODEC)
    )
    log.info("cached the flow of %d videos", videos)
