"""How much room a cache will take, from the headers of a few videos."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from actionmill.config.settings import FlowCache, FrameSettings
from actionmill.datasets.clips import Clip
from actionmill.errors import InputError

_SAMPLED = 40
# Between UCF101's and Kinetics' (docs/performance.md).
_BYTES_PER_PIXEL = {"frames": 0.06, "tiles": 0.15, "flow": 0.06}


class Typical(NamedTuple):
    """A mean clip, as it is cached."""

    seconds: float
    frames: float
    aspect: float
    pixels: float

    def fields(self, cache: FlowCache) -> float:
        return min(self.seconds / cache.step, cache.max_fields) if cache.step else cache.fields

    def bytes_in(self, stage: str, cache: int | FlowCache | None) -> float:
        if isinstance(cache, FlowCache):
            pixels = (
                cache.side**2 if cache.square else min(self.pixels, cache.side**2 * self.aspect)
            )
            return _BYTES_PER_PIXEL[stage] * self.fields(cache) * pixels
        return _BYTES_PER_PIXEL[stage] * (cache or self.frames) * self.pixels


def typical_clip(folder: Path, clips: Sequence[Clip], caps: FrameSettings) -> Typical:
    from actionmill.video.decode import UnreadableVideo, facts_of  # idle planning must not wait

    sampled = []
    for clip in clips[:: 1 + len(clips) // _SAMPLED]:
        with suppress(UnreadableVideo):
            whole, fps, *sides = facts_of(folder / clip.video)
            seconds = max(0, min(clip.end or whole, whole) - (clip.start or 0))
            aspect = max(sides) / max(1, min(sides))
            pixels = aspect * min(*sides, caps.short_side) ** 2
            sampled.append(Typical(seconds, 1 + seconds * min(fps, caps.max_fps), aspect, pixels))
    return Typical(*map(fmean, zip(*sampled or [Typical(0, 0, 0, 0)], strict=True)))


def check_room(needed: Mapping[Path, float]) -> None:
    """Takes the bytes for each folder. Links may have put them on different disks."""
    by_disk = defaultdict(list)
    for folder, count in needed.items():
        existing = next(path for path in [folder, *folder.parents] if path.exists())
        by_disk[existing.stat().st_dev].append((count, existing))
    for on_disk in by_disk.values():
        total, (_, folder) = sum(count for count, _ in on_disk), max(on_disk)
        if total > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"The shards need about {size(total)}, and {folder} has {size(free)} free. Make "
                "room, link data/ to a larger disk, or lower frames.short_side or frames.max_fps "
                "in params.yaml."
            )


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1):.1f} MB"
