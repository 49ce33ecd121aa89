"""Reads clips' cached features from the shards of each encoder."""

from collections.abc import Collection, Mapping, Sequence

from actionmill.datasets.clips import Clip
from actionmill.storage.shards.features import EncoderSize, Features, FeatureShard, stack_rows
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.storage.shards.windows import Windows, read_windows


def read_features(
    shards: Mapping[str, ShardSet], clips: Sequence[Clip]
) -> tuple[dict[str, Features], dict[str, EncoderSize]]:
    """For each encoder, a table (clips, D) for each pooling; and each encoder's size."""
    footage = [clip.footage for clip in clips]
    wanted, tables, sizes = set(footage), {}, {}
    for name, cache in shards.items():
        rows: dict[str, Features] = {}
        for number in sorted({shard_of(clip.name, cache.count) for clip in clips}):
            shard = FeatureShard.read(cache.path(number), wanted)
            rows |= shard.rows
            sizes[name] = shard.size or EncoderSize(0, 0)
        tables[name] = stack_rows(rows, footage)
    return tables, sizes


def read_recordings(shards: Mapping[str, ShardSet], digests: Collection[str]) -> dict[str, Windows]:
    """By SHA-256. The encoders' tables are joined, under the names `<encoder>/<pooling>`."""
    joined: dict[str, Windows] = {}
    for name, cache in shards.items():
        for number in sorted({shard_of(sha256, cache.count) for sha256 in digests}):
            for sha256, windows in read_windows(cache.path(number), digests):
                tables = joined.setdefault(sha256, windows._replace(features={})).features
                tables |= {f"{name}/{pooling}": each for pooling, each in windows.features.items()}
    return joined
