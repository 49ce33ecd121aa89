"""Computes one shard's optical flow from its cached frames."""

import logging
from pathlib import Path

import cv2

from actionmill.config.settings import FlowCache
from actionmill.video.derived import flow_packets
from actionmill.workflow.stages.derived import derive_shard

log = logging.getLogger(__name__)


def run(*, shard: Path, frames: Path, names: list[str], cache: FlowCache) -> None:
    cv2.setNumThreads(0)  # a job has one core
    videos = derive_shard(shard, frames, names, lambda video: flow_packets(video, cache))
    log.info("cached the flow of %d videos", videos)
