"""Builds the index from the manifest and from what decoding rejected."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from actionmill.config.settings import IndexSettings
from actionmill.datasets.duplicates.detection import compute_fingerprints, look_alikes
from actionmill.datasets.index import Index, index_files
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import BY_SOURCE, Manifest, manifest_path
from actionmill.datasets.splits.protocols import build_index
from actionmill.errors import InputError
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.storage.shards.reader import shard_holding
from actionmill.video.sampling import duration

log = logging.getLogger(__name__)

_NAMED_IN_ERROR = 10
_TIMED_CLIPS = 200


def run(
    *,
    dataset: str,
    frames: ShardSet,
    settings: IndexSettings,
    protocol: str,
    path: Path,
    cores: int,
) -> None:
    manifest = Manifest.read(manifest_path(dataset))
    names = [clip.name for clip in manifest.cached_clips]
    names.sort(key=lambda name: shard_of(name, frames.count))  # opens each shard once
    rejected = {name: why for name in names if (why := shard_holding(name, frames).rejection(name))}
    # One bad file never stops a small dataset, unless none is allowed.
    if len(rejected) > max(settings.max_unreadable * len(names), settings.max_unreadable > 0):
        listed = [f"  {name}: {why}" for name, why in sorted(rejected.items())[:_NAMED_IN_ERROR]]
        raise InputError(
            f"{len(rejected)} of {len(names)} videos in {RAW / dataset} are unreadable, more than "
            f"index.max_unreadable ({settings.max_unreadable}) in params.yaml allows. Replace them "
            f"or raise it. logs/frames/{dataset} names them all, among them:\n" + "\n".join(listed)
        )
    files = index_files(path)
    remembers = protocol == BY_SOURCE and all(
        file.exists() for file in (files.table, files.left_out, files.about)
    )
    earlier = Index.read_description(path)[0] if remembers else None
    readable = [name for name in names if name not in rejected]
    fingerprints = compute_fingerprints(frames, cores, readable)
    index = build_index(
        manifest,
        rejected,
        settings,
        protocol=protocol,
        look_alikes=partial(look_alikes, frames, cores, fingerprints),
        earlier=earlier,
    )
    if len(index.classes) < 2:
        raise InputError(
            f"{RAW / dataset} has readable videos of fewer than two classes. Add more."
        )
    some = readable[:: 1 + len(readable) // _TIMED_CLIPS]
    seconds = median(duration(shard_holding(name, frames).video(name).times) for name in some)
    fingerprints.write(files.fingerprints)
    replace(index, clip_seconds=round(seconds, 2)).write(path)
    for note in index.notes:
        log.warning(note)
    log.info(
        "%d clips in %d classes; %d left out",
        len(index.clips),
        len(index.classes),
        len(index.left_out),
    )
