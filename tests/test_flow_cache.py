import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_collate

from actionmill.config.settings import Training
from actionmill.datasets.clips import Clip
from actionmill.inputs.flow import FlowInput
from actionmill.inputs.kinds import Inputs
from actionmill.inputs.loading import ShardReader, TrainingSamples
from actionmill.inputs.pixels import FLOW_UNIT
from actionmill.inputs.stills import StillsInput
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import Shard
from actionmill.storage.shards.writer import write_shard
from actionmill.video import sampling
from actionmill.video.flow import flow_cache
from actionmill.video.packets import FLOW_CODEC, compress
from actionmill.video.timing import TimedFrame
from actionmill.workflow.jobs import VERSIONS
from media import all_views, cached, encode, shown_by_ffmpeg

TEXTURE = cv2.resize(
    np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8), None, fx=6, fy=6
)
METHODS = pytest.mark.parametrize("method", ["tvl1", "farneback"])


def moving(count, x, y):
    """96×64 frames whose content moves by (x, y) pixels a frame."""
    shifts = [
        np.float32([[1, 0, x * index - 130], [0, 1, y * index - 130]]) for index in range(count)
    ]
    return np.stack([cv2.warpAffine(TEXTURE, shift, (96, 64)) for shift in shifts])[
        ..., None
    ].repeat(3, 3)


def stored(packets, folder):
    path = folder / f"{len(list(folder.iterdir()))}.h5"
    write_shard(path, [("clip", packets)])
    return Shard(path).video("clip")


def flow_of(footage, folder, fps=25, **changes):
    """A feed, and the flow that it reads."""
    feed = FlowInput(**{"frames": 2, "size": 64, "step": 0.04, **changes})
    video = cached(encode(folder / "clip.mkv", footage, fps=fps, vcodec="ffv1"), folder)
    images = flow_cache.flow_frames(video, feed.cache)
    return feed, stored(compress(images, FLOW_CODEC), folder)


def pixels_of(feed, video, flip=False):
    """One sample as (channels, H, W), in pixels."""
    sample = feed.sample(video, np.random.default_rng(0), flip=flip)
    return FLOW_UNIT * feed.batch(default_collate([sample]))[0, :, 0].numpy()


def medians(channels):
    return np.median(channels, axis=(-2, -1))


@METHODS
def test_x_and_y_read_back_and_mirroring_turns_x_alone(method, tmp_path):
    feed, video = flow_of(moving(4, 3, -1), tmp_path, method=method, crop="center", zoom=(1, 1))
    assert medians(pixels_of(feed, video)) == pytest.approx([3, -1, 3, -1], abs=0.2)
    _, mirrored = flow_of(moving(4, 3, -1)[:, :, ::-1], tmp_path, method=method)
    flipped = pixels_of(feed, video, flip=True)
    assert medians(flipped) == pytest.approx([-3, -1, -3, -1], abs=0.2)
    assert np.abs(flipped - pixels_of(feed, mirrored)).mean() < 0.15


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"crop": "center", "zoom": (2, 2)}, [6, -2]),
        ({"crop": "center", "zoom": (1, 1), "short_side": 32}, [3, -1]),
        ({"crop": "whole", "size": 48}, [1.5, -0.75]),
        ({"crop": "whole", "remove_mean": True}, [0, 0]),
    ],
    ids=str,
)
def test_rescaling_rescales_the_vectors(changes, expected, tmp_path):
    feed, video = flow_of(moving(4, 3, -1), tmp_path, **changes)
    assert medians(pixels_of(feed, video))[:2] == pytest.approx(expected, abs=0.3)


def test_flow_of_a_rotated_video_is_upright(tmp_path):
    feed = FlowInput(frames=1, size=64, step=0.04)
    source = encode(tmp_path / "flat.mp4", moving(3, 3, 0))
    command = [
        "ffmpeg",
        "-i",
        source,
        "-c",
        "copy",
        "-metadata:s:v",
        "rotate=90",
        tmp_path / "r.mp4",
    ]
    if b"display_rotation" in subprocess.check_output(["ffmpeg", "-hide_banner", "-h", "full"]):
        command[1:1] = ["-display_rotation", "90"]
    subprocess.run(command, check=True, capture_output=True)
    images = flow_cache.flow_frames(cached(tmp_path / "r.mp4", tmp_path), feed.cache)
    views = all_views(feed, stored(compress(images, FLOW_CODEC), tmp_path), clips=1, crops=1)
    assert medians(FLOW_UNIT * views[0, 0, :, 0].numpy()) == pytest.approx([0, -3], abs=0.2)


@pytest.mark.parametrize("fps", [10, 25, 30, 60])
def test_any_frame_rate_gives_like_values(fps, tmp_path):
    feed, video = flow_of(moving(fps, 40 / fps, 0), tmp_path, fps, step=0.08)
    views = FLOW_UNIT * all_views(feed, video, clips=5, crops=1).numpy()
    assert medians(views[:, 0, ::2]) == pytest.approx(np.full((5, 2, 1), 3.2), abs=0.25)


@METHODS
@pytest.mark.parametrize("step", [None, 0.08])
@pytest.mark.parametrize("count", [1, 2, 30])
def test_still_video_has_exactly_zero_flow(count, step, method, tmp_path):
    feed, video = flow_of(moving(count, 0, 0), tmp_path, method=method, step=step, frames=4)
    for flip in (False, True):
        assert pixels_of(feed, video, flip).shape == (8, 64, 64)
        assert not pixels_of(feed, video, flip).any()


def test_flow_is_cropped_in_step_with_the_stills(tmp_path):
    frames, field = np.zeros((1, 64, 96, 3), np.uint8), np.zeros((32, 48, 2), np.float32)
    frames[:, 16:40, 32:56], field[8:20, 16:28] = 255, 5
    still = cached(encode(tmp_path / "square.mp4", frames), tmp_path)
    shards = {name: ShardSet(tmp_path / name, 1) for name in ("stills", "flow")}
    write_shard(shards["stills"].path(0), [("x", StillsInput(frames=1).derive(still))])
    flow = compress([TimedFrame(0, flow_cache.to_frame(field))], FLOW_CODEC)
    write_shard(shards["flow"].path(0), [("x", flow)])
    feeds = Inputs(**{name: {"frames": 1, "size": 64} for name in shards}).declared()
    clips, training = [Clip("x", ("a",), "", ())], Training(epochs=1, lr=1)
    samples = TrainingSamples(ShardReader(feeds, shards), clips, ["a"], training)
    batch, _ = default_collate([samples[0, place, 0] for place in range(12)])
    bright = feeds["stills"].batch(batch["stills"])[:, 0] > 0
    in_motion = feeds["flow"].batch(batch["flow"])[:, 0].abs() * FLOW_UNIT > 6
    assert len(bright.unique(dim=0)) > 8
    assert (bright != in_motion).sum() < 0.2 * bright.sum()


@given(
    st.integers(1, 3000), st.sampled_from([5, 24, 25, 30]), st.integers(1, 12), st.integers(1, 80)
)
def test_fields_are_bounded_and_stacks_unbroken(count, fps, length, bound):
    cache = FlowInput(frames=length, step=0.08, max_fields=bound).cache
    pairs = flow_cache.pairs_for(np.arange(count) / fps, cache)
    assert 1 <= len(pairs) <= max(bound, length)
    assert all(0 <= pair.first <= pair.second < count for pair in pairs)
    times = np.array([pair.seconds for pair in pairs])
    assert (np.diff(times) > 0).all()
    for stack in sampling.unbroken_runs(times, length, np.array([0, 0.4, 0.999])):
        assert len(stack) == length
        assert np.diff(times[stack]).max(initial=0) < 0.081


def test_golden_flow():
    """If this fails, cached flow has changed: raise the stage's version with the figures."""
    assert (VERSIONS["flow"], FLOW_CODEC) == (1, ("yuv422p", 4, 1, 0))
    spread = flow_cache.pairs_for(np.arange(110) / 25, FlowInput(frames=10).cache)
    assert [pair[1:] for pair in spread] == [(first, first + 10, 1) for first in range(5, 105, 10)]
    dense = flow_cache.pairs_for(np.arange(12) / 30, FlowInput(frames=2, step=0.08).cache)
    assert [pair[1:3] for pair in dense] == [(0, 2), (2, 4), (5, 7), (7, 9)]
    field = np.float32([[[0, 1], [-1, 20], [-99, 99], [0.07, 0.08]]] * 2)
    x, y = flow_cache.codes_of(flow_cache.to_frame(field))
    assert (x[0].tolist(), y[0].tolist()) == ([128, 122, 0, 128], [134, 255, 255, 129])


def test_flow_command_colours_the_direction_and_overwrites_nothing(tmp_path):
    video = encode(tmp_path / "-it's a:clip.mp4", moving(10, 3, 0), fps=30)
    command = [sys.executable, "-m", "actionmill", "flow", video]
    subprocess.run(command, cwd=tmp_path, check=True)
    shown = shown_by_ffmpeg(tmp_path / "-it's a:clip.flow.mp4")
    assert shown.shape == (9, 64, 192, 3)
    assert np.median(shown[:, :, 96:], axis=(0, 1, 2)) == pytest.approx([255, 0, 0], abs=25)
    before = video.read_bytes()
    refused = subprocess.run([*command, "-o", video], capture_output=True, text=True)
    assert (refused.returncode, video.read_bytes()) == (1, before)
    assert "exists already" in refused.stderr
