"""The frames of a super image, kept apart so that reading them needs no seek."""

from collections.abc import Iterator

from actionmill.video.packets import Video
from actionmill.video.sampling import spread
from actionmill.video.timing import TimedFrame


def tiles(video: Video, count: int) -> Iterator[TimedFrame]:
    """`count` uncropped frames spread over the video, timed by their place in the grid."""
    for place, picture in enumerate(video.pictures(spread(video.times, count))):
        yield TimedFrame(place, picture)
