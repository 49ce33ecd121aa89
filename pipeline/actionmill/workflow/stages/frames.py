"""Decodes one shard's videos."""

import logging
from collections.abc import Iterator
from pathlib import Path

from actionmill.datasets.clips import UNOPENABLE, Clip
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import size_and_digest
from actionmill.errors import InputError
from actionmill.runtime.progress import track
from actionmill.storage.shards.writer import write_shard
from actionmill.video.container import UnreadableVideo
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import compress
from actionmill.video.timing import TimedFrame
from actionmill.workflow.jobs import Context, FramesJob, WindowsJob

log = logging.getLogger(__name__)


def run(job: FramesJob, context: Context) -> None:
    packed = (
        (clip.name, compress(planned_frames(job, clip)))
        for clip in track(job.clips, "decoding", len(job.clips))
    )
    rejected = write_shard(job.shard, packed)
    for name, reason in rejected.items():
        log.warning("left out %s: %s", name, reason)
    log.info("cached %d of %d videos", len(job.clips) - len(rejected), len(job.clips))


def planned_frames(job: FramesJob | WindowsJob, clip: Clip) -> Iterator[TimedFrame]:
    """The clip's frames, provided that its video is still the one that was planned."""
    path = RAW / job.dataset / clip.video
    if clip.sha256 == UNOPENABLE:
        raise UnreadableVideo(
            path, "it cannot be opened; check its rights, or where its link leads"
        )
    try:
        yield from frames_to_cache(path, job.caps, start=clip.start, end=clip.end, fps=job.fps)
    except UnreadableVideo:
        _check_unchanged(job, path, clip)
        raise
    _check_unchanged(job, path, clip)


def _check_unchanged(job: FramesJob | WindowsJob, path: Path, clip: Clip) -> None:
    """Else the shard would hold frames, or a rejection, under the digest of another file."""
    if not path.exists() or size_and_digest(job.digests, str(path), job.fps)[1] != clip.sha256:
        raise InputError(f"{path} changed or vanished during the run. Run the command again.")
