"""The flow stage against the bare flow calls, and its shards against JPEG pairs. On one core."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from actionmill.inputs.flow import FlowInput
from actionmill.storage.shards.reader import Shard
from actionmill.video.flow import flow_cache
from actionmill.video.flow.methods import flow_fields
from actionmill.workflow.jobs import Context, DerivedJob
from actionmill.workflow.stages import derived
from benchmarks.frames import Caches
from benchmarks.measure import Row, race, shipped_model


def rows(data: Path) -> Iterator[Row]:
    full_size = {"frames": 10, "step": 0.04, "short_side": 256, "max_fields": 20}
    settings = {
        "TV-L1, 320×240": FlowInput(method="tvl1", **full_size),
        "Farneback, 320×240": FlowInput(method="farneback", **full_size),
        "as twostream": shipped_model("twostream").inputs.flow,
        "as dualstream": shipped_model("dualstream").inputs.flow,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, flow in settings.items():
            # Hundreds of fields for each, as in a real shard, or its fixed size would dominate.
            videos = sorted(data.glob("ucf10/*/*/*.avi"))[9 :: 33 if flow.step else 6]
            caches = Caches(videos, Path(scratch, name))
            caches.write_shards()
            yield from _rows(name, flow, caches, Path(scratch, f"{flow.cache}.h5"))


def _rows(name: str, kind, caches: Caches, shard: Path) -> Iterator[Row]:
    cache = kind.cache
    frames, names = caches.frames.path(0), [clip.name for clip in caches.clips]
    pairs = [p for n in names for p in flow_cache.grey_pairs(Shard(frames).video(n), cache)]
    fields = []

    def bare() -> None:
        fields[:] = [next(flow_fields(greys, cache.method)) for _, *greys in pairs]

    times = race(
        bare, lambda: derived.run(DerivedJob(shard, frames, names, kind), Context()), rounds=3
    )
    peer, ours = (1000 * each / len(pairs) for each in times)
    yield Row(f"Flow stage, {name}", "the bare flow calls", peer, ours, "ms/field", 0.8)

    bound = flow_cache.BOUND
    exact = [
        (pair.scale * field).clip(-bound, bound)
        for (pair, *_), field in zip(pairs, fields, strict=True)
    ]
    planes = (np.rint(255 * (f[..., axis] + bound) / (2 * bound)) for f in exact for axis in (0, 1))
    jpegs = sum(len(cv2.imencode(".jpg", plane.astype(np.uint8))[1]) for plane in planes)
    videos = map(Shard(shard).video, names)
    codes = (
        flow_cache.codes_of(p) for video in videos for p in video.frames_at(np.arange(len(video)))
    )
    stored = (
        (np.dstack(each) - float(flow_cache.ZERO)) * flow_cache.PIXELS_PER_CODE for each in codes
    )
    error = np.mean(
        [np.linalg.norm(a - b, axis=2).mean() for a, b in zip(stored, exact, strict=True)]
    )
    peer, ours = (size / len(pairs) / 1000 for size in (jpegs, shard.stat().st_size))
    remark = f"mean error {error:.3f} px (target 0.1)"
    yield Row(
        f"Flow on disk, {name}", "two JPEG files", peer, ours, "kB/field", 3, remark, error <= 0.1
    )
