"""Makes one shard of whole recordings' features. It encodes only those that it lacks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from actionmill.datasets.clips import Clip
from actionmill.datasets.layouts import RAW
from actionmill.errors import InputError
from actionmill.models.encoders.windows import encode_recording
from actionmill.runtime.progress import counting
from actionmill.storage.shards.windows import Windows, read_windows, write_windows
from actionmill.video.container import UnreadableVideo, facts_of
from actionmill.workflow.jobs import Context, WindowsJob
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.stages.features import load_encoder
from actionmill.workflow.stages.frames import planned_frames
from actionmill.workflow.stages.gpu_locks import own_gpus

log = logging.getLogger(__name__)


def run(job: WindowsJob, context: Context) -> None:
    held: dict[str, Windows] = {}
    with suppress(InputError):  # a missing or damaged shard has nothing to keep
        if job.reuse:
            held.update(read_windows(job.shard, {clip.sha256 for clip in job.videos}))
    if new := [clip for clip in job.videos if clip.sha256 not in held]:
        with own_gpus(Placement.of(job.runtime).for_one_process()):
            held.update(_encode(job, new, context.cores))
    write_windows(job.shard, sorted(held.items()))
    log.info("encoded %d of %d recordings", len(new), len(job.videos))


def _encode(job: WindowsJob, videos: Sequence[Clip], cores: int) -> Iterator[tuple[str, Windows]]:
    encoder = load_encoder(job, cores, threads=max(1, cores // len(videos)))
    folder, total = RAW / job.dataset, 0.0
    for clip in videos:
        with suppress(UnreadableVideo):
            total += facts_of(folder / clip.video, job.fps).seconds

    def encode(clip: Clip, advance: Callable[[int], None]) -> tuple[str, Windows]:
        whole = clip._replace(start=None, end=None)
        frames = planned_frames(job, whole)
        try:
            return clip.sha256, Windows(*encode_recording(frames, encoder, lambda: advance(1)))
        except UnreadableVideo as error:
            log.warning("left out %s: %s", clip.video, error.reason)
            return clip.sha256, Windows({}, 0, error.reason)

    with counting("encoding", round(total)) as advance:
        pool = ThreadPoolExecutor(cores)
        try:
            yield from pool.map(encode, videos, [advance] * len(videos))
        finally:
            pool.shutdown(cancel_futures=True)
