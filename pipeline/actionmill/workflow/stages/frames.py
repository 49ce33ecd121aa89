"""Decodes one shard's videos."""

import logging
from collections.abc import Iterator
from pathlib import Path

from actionmill.config.settings import FrameSettings
from actionmill.datasets.clips import UNOPENABLE, Clip
from actionmill.datasets.layouts import RAW
from actionmill.errors import InputError
from actionmill.runtime.progress import track
from actionmill.storage.files import DigestMemo
from actionmill.storage.shards.writer import write_shard
from actionmill.video.decode import UnreadableVideo, frames_to_cache
from actionmill.video.packets import compress
from actionmill.video.timing import TimedFrame
from actionmill.workflow.jobs import Context, FramesJob

log = logging.getLogger(__name__)


def run(job: FramesJob, context: Context) -> None:
    folder = RAW / job.dataset
    packed = (
        (clip.name, compress(planned_frames(folder / clip.video, clip, job.caps, job.digests)))
        for clip in track(job.clips, "decoding", len(job.clips))
    )
    rejected = write_shard(job.shard, packed)
    for name, reason in rejected.items():
        log.warning("left out %s: %s", name, reason)
    log.info("cached %d of %d videos", len(job.clips) - len(rejected), len(job.clips))


def planned_frames(
    path: Path, clip: Clip, caps: FrameSettings, digests: DigestMemo
) -> Iterator[TimedFrame]:
    """The clip's frames, provided that its video is still the one that was planned."""
    if clip.sha256 == UNOPENABLE:
        raise UnreadableVideo(
            path, "it cannot be opened; check its rights, or where its link leads"
        )
    try:
        yield from frames_to_cache(path, caps, start=clip.start, end=clip.end)
    except UnreadableVideo:
        _check_unchanged(path, clip, digests)
        raise
    _check_unchanged(path, clip, digests)


def _check_unchanged(path: Path, clip: Clip, digests: DigestMemo) -> None:
    """Else the shard would hold frames, or a rejection, under the digest of another file."""
    if not path.is_file() or digests.of(str(path))[1] != clip.sha256:
        raise InputError(f"{path} changed or vanished during the run. Run the command again.")
