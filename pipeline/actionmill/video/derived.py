"""What is made from cached frames. Shards and prediction share it, so their scores agree."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from actionmill.settings import FlowCache, FlowInput, Input, Inputs, StillsInput
from actionmill.video.flow_cache import flow_pictures
from actionmill.video.packets import FLOW_CODEC, PackedVideo, Packet, compress
from actionmill.video.tiles import tiles
from actionmill.video.timing import TimedFrame


def tile_packets(video: PackedVideo, count: int) -> Iterator[Packet]:
    return compress(tiles(video, count))


def flow_packets(
    video: PackedVideo, cache: FlowCache, map_pairs: Callable[..., Iterator[TimedFrame]] = map
) -> Iterator[Packet]:
    return compress(flow_pictures(video, cache, map_pairs), FLOW_CODEC)


def as_cached(frames: Iterable[TimedFrame], inputs: Inputs, threads: int) -> dict[str, PackedVideo]:
    """For each input, the video as its shard would hold it."""
    return derived_from(PackedVideo.in_memory(compress(frames)), inputs, threads)


def derived_from(video: PackedVideo, inputs: Inputs, threads: int) -> dict[str, PackedVideo]:
    """The same, from frames that are cached already."""

    def held(settings: Input) -> PackedVideo:
        if isinstance(settings, StillsInput):
            return PackedVideo.in_memory(tile_packets(video, settings.frames))
        if isinstance(settings, FlowInput):
            with ThreadPoolExecutor(threads) as pool:
                return PackedVideo.in_memory(flow_packets(video, settings.cache, pool.map))
        return video

    return {name: held(settings) for name, settings in inputs.declared().items()}
