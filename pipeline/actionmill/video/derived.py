"""What is made from cached frames. Shards and prediction share it, so their scores agree."""

from collections.abc import Iterator

from actionmill.config.settings import FlowCache, Input, Inputs
from actionmill.video.flow.flow_cache import flow_pictures
from actionmill.video.on_demand import FlowOnDemand
from actionmill.video.packets import FLOW_CODEC, PackedVideo, Packet, Video, compress
from actionmill.video.tiles import tiles


def tile_packets(video: Video, count: int) -> Iterator[Packet]:
    return compress(tiles(video, count))


def flow_packets(video: Video, cache: FlowCache) -> Iterator[Packet]:
    return compress(flow_pictures(video, cache), FLOW_CODEC)


def derived_from(frames: Video, inputs: Inputs, threads: int) -> dict[str, Video]:
    """For each input, the video as its shard would hold it."""

    def held(settings: Input) -> Video:
        if isinstance(settings.cache, FlowCache):
            return FlowOnDemand(frames, settings.cache, threads)
        if settings.cache:
            return PackedVideo.in_memory(tile_packets(frames, settings.cache))
        return frames

    return {name: held(settings) for name, settings in inputs.declared().items()}
