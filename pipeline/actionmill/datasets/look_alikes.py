"""Reads the cached frames of clips whose source is not named, and links those that match."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from actionmill.datasets.clips import Clip
from actionmill.datasets.siblings import find_links
from actionmill.datasets.sources import Links
from actionmill.shards.layout import ShardSet
from actionmill.shards.reader import shard_holding
from actionmill.video.signature import signature

log = logging.getLogger(__name__)


def look_alikes(frames: ShardSet, cores: int, clips: Sequence[Clip]) -> Links:
    """Within each class: a scene that two classes share cannot give a label away."""
    by_label = defaultdict(list)
    for row, clip in enumerate(clips):
        if not clip.has_named_group:
            by_label[clip.label].append(row)
    if by_label:
        log.info("looking for clips that were cut from one source")
    cv2.setNumThreads(0)
    links = Links()
    with ThreadPoolExecutor(cores) as pool:
        for rows in by_label.values():
            videos = (shard_holding(clips[row].name, frames).video(clips[row].name) for row in rows)
            found = find_links(np.array(list(pool.map(signature, videos))))
            links.firm.extend(np.take(rows, found.copies).tolist())
            links.inferred.extend(np.take(rows, found.siblings).tolist())
    return links
