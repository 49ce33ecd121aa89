"""Reads the cached frames of clips, and links those whose content matches."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip
from actionmill.datasets.duplicates.fingerprints import Fingerprints, find_copies
from actionmill.datasets.duplicates.matching import find_scene_links
from actionmill.datasets.duplicates.sources import Links
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.storage.shards.reader import shard_holding
from actionmill.video.packets import PackedVideo
from actionmill.video.signature import FINGERPRINT, SIGNATURE, fingerprint, signature

log = logging.getLogger(__name__)


def compute_fingerprints(frames: ShardSet, cores: int, names: list[str]) -> Fingerprints:
    """Returns the fingerprints of the named clips, computed from their cached frames."""
    return Fingerprints(names, _describe(frames, cores, names, fingerprint, FINGERPRINT))


def link_near_duplicates(
    frames: ShardSet, cores: int, fingerprints: Fingerprints, clips: Sequence[Clip]
) -> Links:
    """Returns links between rows of `clips`: firm for copies, and inferred for the same scene."""
    names = [clip.name for clip in clips]
    records = fingerprints.select(names).records
    links = Links(firm=find_copies(records).tolist())
    # Scenes are costly to compare, and never join two named groups.
    if not all(clip.has_named_group for clip in clips):
        log.info("looking for clips that were cut from one source")
        signatures = _describe(frames, cores, names, signature, SIGNATURE)
        signatures["fingerprint"] = records
        links.inferred.extend(find_scene_links(signatures, [c.stratum for c in clips]).tolist())
    return links


def _describe(
    frames: ShardSet,
    cores: int,
    names: Sequence[str],
    describe: Callable[[PackedVideo], np.void],
    dtype: np.dtype[np.void],
) -> NDArray[np.void]:
    """One record for each clip. Works shard by shard, so that each is opened once."""
    cv2.setNumThreads(0)
    records, shards = np.zeros(len(names), dtype), [shard_of(name, frames.count) for name in names]
    by_shard = sorted(range(len(names)), key=shards.__getitem__)
    with ThreadPoolExecutor(cores) as pool:
        for _, in_shard in groupby(by_shard, shards.__getitem__):
            rows = list(in_shard)
            videos = (shard_holding(names[row], frames).video(names[row]) for row in rows)
            records[rows] = np.array(list(pool.map(describe, videos)), dtype)
    return records
