"""Makes one shard of tiles, of optical flow or of another input from its cached frames."""

import logging

import cv2

from actionmill.runtime.progress import track
from actionmill.storage.shards.reader import Shard
from actionmill.storage.shards.writer import write_shard
from actionmill.workflow.jobs import Context, DerivedJob

log = logging.getLogger(__name__)


def run(job: DerivedJob, context: Context) -> None:
    cv2.setNumThreads(0)  # a job has one core
    frames = Shard(job.frames)
    readable = [name for name in job.names if not frames.rejection(name)]
    names = track(readable, job.stage, len(readable))
    write_shard(job.shard, ((name, job.kind.derive(frames.video(name))) for name in names))
    log.info("cached the %s of %d videos", job.stage, len(readable))
