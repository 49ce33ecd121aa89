"""Small videos for tests, and the ffmpeg program as an independent decoder."""

import av
import ffmpeg
import numpy as np

from actionmill.config.settings import FrameSettings, Testing
from actionmill.storage.shards.reader import Shard
from actionmill.storage.shards.writer import write_shard
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import compress

GREY_STEP = 8


def grey_ramp(count, size=(48, 32)):
    """Frames that tell their index: frame i is a flat grey."""
    levels = GREY_STEP * np.arange(count, dtype=np.uint8)
    return np.broadcast_to(levels[:, None, None, None], (count, size[1], size[0], 3))


def indices_of(frames):
    return [round(frame.mean() / GREY_STEP) for frame in frames]


def drifting_texture(count, size=(64, 48), seed=0):
    """Smooth colours that move right by one pixel a frame."""
    width, height = size
    phases = np.random.default_rng(seed).uniform(0, 6, (2, 3))
    t, y, x, _ = np.ogrid[:count, :height, :width, :1]
    waves = np.sin((x - t) / 5 + phases[0]) + np.sin(y / 7 + phases[1])
    return (128 + 50 * waves).astype(np.uint8)


def encode(path, frames, *, fps=25, **options):
    """Writes RGB frames with the ffmpeg program."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = frames.shape[1:3]
    source = ffmpeg.input("pipe:", f="rawvideo", pix_fmt="rgb24", s=f"{width}x{height}", r=fps)
    options = {"pix_fmt": "yuv420p", "q:v": 2, **options}
    source.output(f"file:{path}", **options).run(
        input=frames.tobytes(), quiet=True, overwrite_output=True
    )
    return path


def encode_quickly(path, frames, fps=25, container="avi"):
    """Writes RGB frames in this process, for tests that need many files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", format=container) as container:
        stream = container.add_stream("mpeg4", fps)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), "rgb24")))
        container.mux(stream.encode())
    return path


def shown_by_ffmpeg(path):
    """Every frame as RGB, upright and with square pixels."""
    square = "scale='round(iw*if(sar,sar,1))':ih"
    output = ffmpeg.input(f"file:{path}").output(
        "pipe:", f="image2pipe", vcodec="ppm", pix_fmt="rgb24", vf=square, vsync="passthrough"
    )
    images, _ = output.run(quiet=True)
    header = b"\n".join(images[:40].split(b"\n")[:3]) + b"\n"
    width, height = map(int, header.split()[1:3])
    rows = np.frombuffer(images, np.uint8).reshape(-1, len(header) + height * width * 3)
    return rows[:, len(header) :].reshape(-1, height, width, 3)


def cached(video, folder, caps=None):
    """A video as it reads back from a shard."""
    packets = compress(frames_to_cache(video, caps or FrameSettings()))
    write_shard(folder / "shard.h5", [("clip", packets)])
    shard = Shard(folder / "shard.h5")
    (folder / "shard.h5").unlink()
    return shard.video("clip")


def rgb_frames(video, indices=None):
    indices = np.arange(len(video)) if indices is None else np.asarray(indices)
    return np.stack([image.to_ndarray(format="rgb24") for image in video.frames_at(indices)])


def mean_error(first, second):
    return np.abs(first.astype(np.int16) - second).mean()


def all_views(feed, video, **test):
    test = Testing(**test, enlarge=1)
    views = feed.views(video, test)
    return feed.view_batch(*views, test.crops).unflatten(0, (-1, test.crops))
