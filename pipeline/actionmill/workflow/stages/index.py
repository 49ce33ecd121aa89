"""Builds the index from the manifest and from what decoding rejected."""

import logging
from dataclasses import replace
from functools import partial
from statistics import median

from actionmill.datasets.duplicates.detection import compute_fingerprints, link_near_duplicates
from actionmill.datasets.index import Index, index_files
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import BY_SOURCE, Manifest, manifest_path
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError
from actionmill.storage.shards.layout import shard_of
from actionmill.storage.shards.reader import shard_holding
from actionmill.video.sampling import duration
from actionmill.workflow.jobs import Context, IndexJob

log = logging.getLogger(__name__)

_NAMED_IN_ERROR = 10
_TIMED_CLIPS = 200


def run(job: IndexJob, context: Context) -> None:
    manifest = Manifest.read(manifest_path(job.dataset))
    names = [clip.name for clip in manifest.cached_clips]
    if not names:
        raise InputError(
            f"No video in {RAW / job.dataset} has a label. Put the clips into a folder for each "
            "class, at least two, or add a labels.csv with the columns video and label."
        )
    names.sort(key=lambda name: shard_of(name, job.frames.count))  # opens each shard once
    rejected = {
        name: why for name in names if (why := shard_holding(name, job.frames).rejection(name))
    }
    # One bad file never stops a small dataset, unless none is allowed.
    if len(rejected) > max(
        job.settings.max_unreadable * len(names), job.settings.max_unreadable > 0
    ):
        listed = [f"  {name}: {why}" for name, why in sorted(rejected.items())[:_NAMED_IN_ERROR]]
        raise InputError(
            f"{len(rejected)} of {len(names)} videos in {RAW / job.dataset} are unreadable, more "
            f"than index.max_unreadable ({job.settings.max_unreadable}) in params.yaml allows. "
            f"Replace them or raise it. logs/frames/{job.dataset} names them all, among them:\n"
            + "\n".join(listed)
        )
    files = index_files(job.path)
    remembers = job.protocol == BY_SOURCE and all(
        file.exists() for file in (files.table, files.left_out, files.about)
    )
    earlier = Index.read_description(job.path)[0] if remembers else None
    readable = [name for name in names if name not in rejected]
    fingerprints = compute_fingerprints(job.frames, context.cores, readable)
    index = build_index(
        manifest,
        rejected,
        job.settings,
        protocol=job.protocol,
        link_near_duplicates=partial(link_near_duplicates, job.frames, context.cores, fingerprints),
        earlier=earlier,
    )
    if len(index.classes) < min(2, len({clip.labels for clip in manifest.cached_clips})):
        raise InputError(
            f"{RAW / job.dataset} has readable videos of fewer than two classes. Add more."
        )
    some = readable[:: 1 + len(readable) // _TIMED_CLIPS]
    seconds = median(duration(shard_holding(name, job.frames).video(name).times) for name in some)
    fingerprints.write(files.fingerprints)
    replace(index, clip_seconds=round(seconds, 2)).write(job.path)
    for note in index.notes:
        log.warning(note)
    log.info(
        "%d clips in %d classes; %d left out",
        len(index.clips),
        len(index.classes),
        len(index.left_out),
    )
