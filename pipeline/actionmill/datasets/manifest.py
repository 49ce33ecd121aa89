"""The manifest: a dataset's clips and digests, from which a run is planned without the videos."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from actionmill.config.settings import LabelSettings
from actionmill.datasets.clips import TEST, TRAIN, UNOPENABLE, Clip, is_single_label
from actionmill.datasets.labels.reading import chosen_labels
from actionmill.datasets.layouts import MANIFESTS, RAW, REAL_PROJECT, check_links, require_layout
from actionmill.datasets.scan import check_frame_rate_given, scan
from actionmill.errors import InputError
from actionmill.runtime.progress import track
from actionmill.storage.files import DigestMemo, digest, remembered_digests, stored_json, write_json
from actionmill.video.frame_folders import frame_files

FORMAT = 2  # adds lists of labels; a manifest that needs none is written as format 1
OFFICIAL, GIVEN, BY_SOURCE, RANDOM = "official", "given", "by-source", "random"
K_FOLD = ("group-kfold", "kfold")
CLIP_WISE = (RANDOM, "kfold")  # the papers' protocols, which pay no heed to sources

_STORED_COLUMNS = ("video", "label", "group", "sides", "start", "end", "size", "sha256")
_CLIPS_PER_SHARD = 256
_SOURCE_BYTES_PER_SHARD = 2**28
_FEWEST_SHARDS, _MOST_SHARDS = 4, 2048


@dataclass(frozen=True)
class Manifest:
    protocol: str
    shards: int
    clips: list[Clip]

    @classmethod
    def read(cls, path: Path) -> Self:
        with stored_json(path, FORMAT, "Run `dvc checkout`, or delete it.") as stored:
            clips = [
                Clip(video, _decode_labels(labels), group, tuple(subsets), *rest)
                for video, labels, group, subsets, *rest in stored["clips"]
            ]
            return cls(stored["protocol"], stored["shards"], clips)

    @property
    def cached_clips(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.is_cached]

    def to_dict(self) -> dict[str, Any]:
        """The content as it is stored. The manifest task's key is its digest."""
        rows = [(clip.video, _encode_labels(clip.labels), *clip[2:]) for clip in self.clips]
        return {"protocol": self.protocol, "shards": self.shards, "clips": rows}

    def write(self, path: Path) -> None:
        version = 1 if is_single_label(self.clips) else FORMAT
        content = {"format": version, "columns": _STORED_COLUMNS, **self.to_dict()}
        write_json(path, content, indent=None)

    def usable_splits(self, protocol: str, folds: int) -> list[int]:
        """Returns a protocol's splits, counted from 1, that have training and test videos."""
        if protocol not in (OFFICIAL, GIVEN):
            return list(range(1, 1 + (folds if protocol in K_FOLD else 1)))
        columns = zip(*(clip.subsets for clip in self.cached_clips), strict=True)
        return [number for number, each in enumerate(columns, 1) if {TRAIN, TEST} <= set(each)]


def manifest_path(dataset: str) -> Path:
    return MANIFESTS / dataset / "manifest.json"


def load_manifest(dataset: str) -> Manifest | None:
    """Returns the manifest that an earlier run stored; None if there is none."""
    path = manifest_path(dataset)
    return Manifest.read(path) if path.exists() else None


def build_manifest(
    dataset: str, stored: Manifest | None, settings: LabelSettings | None = None
) -> Manifest | None:
    """Lists and hashes the videos on disk; None if there are none.

    The number of shards is taken from `stored`, so that a clip stays in its shard.
    """
    with open_digest_cache(dataset) as digests:
        return build_manifest_with(digests, dataset, stored, settings)


def open_digest_cache(dataset: str) -> AbstractContextManager[DigestMemo]:
    """Opens the stored digests of a dataset's videos, so that only changed files are hashed."""
    return remembered_digests(REAL_PROJECT / ".work/digests/raw" / f"{dataset}.json")


def build_manifest_with(
    digests: DigestMemo, dataset: str, stored: Manifest | None, settings: LabelSettings | None
) -> Manifest | None:
    """As `build_manifest`, with a digest cache that is already open."""
    layout, listing = require_layout(dataset), scan(RAW / dataset, settings)
    if not listing.videos:
        check_frame_rate_given(listing)
        check_links([RAW.parent, RAW, listing.root, *(listing.root / p for p in listing.others)])
        return None
    listing = replace(chosen_labels(listing), cache=REAL_PROJECT / ".work/videos" / dataset)
    listed, root, found = layout.read_within_limits(listing), str(listing.root), {}
    for video in track(listing.videos, f"hashing {dataset}", len(listing.videos)):
        try:
            found[video] = size_and_digest(digests, f"{root}/{video}", listing.settings.fps)
        except OSError:
            found[video] = 0, UNOPENABLE
    if all(sha256 == UNOPENABLE for _, sha256 in found.values()):
        raise InputError(
            f"None of the videos in {root} can be opened, such as {listing.videos[0]}. Reconnect "
            "their drive, or check their links and rights. To go on from the shards alone, move "
            "the folder away."
        )
    clips = [Clip(*clip[:-2], *found.get(clip.video, (0, ""))) for clip in listed]
    clips.sort(key=lambda clip: (clip.video, clip.start or 0, clip.end or 0))
    if layout.has_official_split:
        protocol = OFFICIAL
    else:
        protocol = GIVEN if any(TEST in clip.subsets for clip in clips) else BY_SOURCE
    return Manifest(protocol, stored.shards if stored else _shard_count(clips), clips)


def size_and_digest(digests: DigestMemo, video: str, fps: float | None) -> tuple[int, str]:
    """Of a video file, or of a folder of frames together with their rate."""
    if not (fps and Path(video).is_dir()):
        return digests.of(video)
    frames = [digests.of(str(file)) for file in frame_files(Path(video))]
    return sum(size for size, _ in frames), digest(fps, frames)


def find_deleted_videos(stored: Manifest, current: Manifest) -> list[str]:
    """Returns the videos of `stored` that are gone. Replaced or moved ones do not count."""
    there = [clip for clip in current.clips if clip.sha256 not in ("", UNOPENABLE)]
    paths, contents = {clip.video for clip in there}, {clip.sha256 for clip in there}
    return [
        clip.video
        for clip in stored.cached_clips
        if clip.sha256 != UNOPENABLE and clip.video not in paths and clip.sha256 not in contents
    ]


def _encode_labels(labels: tuple[str, ...] | None) -> str | list[str]:
    """One class is stored as its name, an unlabelled video as "", and the rest as a list."""
    if labels is None:
        return ""
    return labels[0] if len(labels) == 1 else list(labels)


def _decode_labels(stored: str | list[str]) -> tuple[str, ...] | None:
    if isinstance(stored, list):
        return tuple(stored)
    return (stored,) if stored else None


def _shard_count(clips: list[Clip]) -> int:
    wanted = max(
        sum(clip.is_cached for clip in clips) / _CLIPS_PER_SHARD,
        sum({clip.video: clip.size for clip in clips}.values()) / _SOURCE_BYTES_PER_SHARD,
    )
    return min(max(math.ceil(wanted), _FEWEST_SHARDS), _MOST_SHARDS)
