"""Reads clips' cached features from the shards of each encoder."""

from collections.abc import Mapping, Sequence

from actionmill.datasets.clips import Clip
from actionmill.storage.shards.features import EncoderSize, Features, FeatureShard, stack_rows
from actionmill.storage.shards.layout import ShardSet, shard_of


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
