"""Makes one shard of an encoder's features. It encodes only clips that no shard holds yet."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from actionmill.errors import InputError
from actionmill.models.encoders.base import Encoder
from actionmill.models.encoders.registry import create_encoder
from actionmill.runtime import nvidia
from actionmill.runtime.progress import track
from actionmill.storage.shards.features import FeatureShard
from actionmill.storage.shards.reader import Shard
from actionmill.workflow.jobs import Context, EncodingJob, FeaturesJob
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.stages.gpu_locks import own_gpus

log = logging.getLogger(__name__)


def run(job: FeaturesJob, context: Context) -> None:
    frames = Shard(job.frames)
    names = {clip.footage: clip.name for clip in job.clips if not frames.rejection(clip.name)}
    shard = _read_if_sound(job.shard) if job.reuse else FeatureShard()
    shard.rows = {k: row for k, row in shard.rows.items() if k in names or k not in shard.spare}
    shard.spare = frozenset(shard.rows.keys() - names.keys())
    for other in sorted(job.shard.parent.glob("*.h5")) if job.reuse else ():
        if missing := names.keys() - shard.rows.keys():
            found = _read_if_sound(other, missing)
            shard.rows, shard.size = shard.rows | found.rows, shard.size or found.size
    if new := {footage: name for footage, name in names.items() if footage not in shard.rows}:
        with own_gpus(Placement.of(job.runtime).for_one_process()):
            _encode(job, new, shard, context.cores)
    shard.write(job.shard)
    log.info("encoded %d of %d clips", len(new), len(names))


def _read_if_sound(path: Path, only: Collection[str] | None = None) -> FeatureShard:
    """An empty shard in place of one that is missing or damaged."""
    with suppress(InputError):
        return FeatureShard.read(path, only)
    return FeatureShard()


def load_encoder(job: EncodingJob, cores: int, *, threads: int) -> Encoder:
    """`threads` work on each input. An input for each core beats several cores for one."""
    from actionmill.runtime.devices import configure_process, select_hardware

    nvidia.check_usable(job.runtime.device)
    hardware = select_hardware(job.runtime, "auto", cores)
    configure_process(replace(hardware, threads=threads))
    return create_encoder(job.settings, hardware.device.type)


def _encode(job: FeaturesJob, names: Mapping[str, str], shard: FeatureShard, cores: int) -> None:
    """Adds the named clips to `shard`. The threads share one copy of the weights."""
    encoder, frames = load_encoder(job, cores, threads=1), Shard(job.frames)
    shard.size = shard.size or encoder.measure()
    pool = ThreadPoolExecutor(cores)
    try:
        encoded = pool.map(lambda name: encoder.encode(frames.video(name)), names.values())
        shard.rows.update(zip(names, track(encoded, "encoding", len(names)), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
