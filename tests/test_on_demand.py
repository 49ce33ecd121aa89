"""Frames that are made on demand, against the ones that the stages cache."""

import numpy as np
import pytest

from actionmill.config.settings import FrameSettings
from actionmill.inputs.flow import FlowInput
from actionmill.video import decode, seeking
from actionmill.video.flow import tvl1
from actionmill.video.flow.flow_cache import flow_frames
from actionmill.video.frame_index import index_frames
from actionmill.video.on_demand import FlowOnDemand, FramesOnDemand, Window
from actionmill.video.packets import FLOW_CODEC, PackedVideo, compress
from media import drifting_texture, encode, mean_error, rgb_frames

CAPS = FrameSettings()
H264 = {"vcodec": "libx264", "g": 70, "preset": "veryfast"}


@pytest.mark.parametrize("step", [0.08, None])
def test_flow_on_demand_is_the_shards_to_the_byte(tmp_path, step):
    frames = drifting_texture(80)[np.cumsum(np.arange(40) % 3)]
    video = PackedVideo.of(decode.frames_to_cache(encode(tmp_path / "v.mp4", frames), CAPS))
    cache = FlowInput(frames=8, step=step).cache
    stored, lazy = (
        PackedVideo.in_memory(compress(flow_frames(video, cache), FLOW_CODEC)),
        FlowOnDemand(video, cache, 2),
    )
    assert lazy.times.tolist() == stored.times.tolist()
    assert (lazy.width, lazy.height) == (stored.width, stored.height)
    for wanted in [5, 5, 7], [0, 5, 6]:
        assert np.array_equal(rgb_frames(lazy, wanted), rgb_frames(stored, wanted))


@pytest.mark.parametrize(
    ("name", "fps", "options"),
    [
        ("plain.mp4", 25, H264),
        ("fast.mov", 50, H264),
        ("uneven.mkv", 30, {**H264, "vf": "select='lt(mod(n,60),30)'", "vsync": "vfr"}),
        ("late.mp4", 25, {**H264, "output_ts_offset": 3}),
    ],
)
def test_frames_on_demand_are_those_of_a_whole_pass(tmp_path, name, fps, options):
    shades = np.random.default_rng(0).integers(20, 235, (810, 1, 1, 1), np.uint8)
    path = encode(tmp_path / name, np.broadcast_to(shades, (810, 32, 48, 3)), fps=fps, **options)
    whole = PackedVideo.of(decode.frames_to_cache(path, CAPS))
    index = index_frames(path, CAPS)
    assert index.times == pytest.approx(whole.times, abs=1e-6)
    count = len(index.times)
    wanted = [0, 1, count // 2, count // 2, count // 2 + 3, count - 1]
    found = rgb_frames(FramesOnDemand(path, CAPS, index), wanted)
    assert max(map(mean_error, found, rgb_frames(whole, wanted))) < 2


def test_files_whose_times_cannot_be_trusted_are_not_sought_in(tmp_path):
    frames = drifting_texture(100)
    assert index_frames(encode(tmp_path / "v.avi", frames), CAPS) is None
    for name in "v.mkv", "v.mp4":
        path = encode(tmp_path / name, frames, movflags="faststart")
        assert len(index_frames(path, CAPS).times) == 100
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert index_frames(path, CAPS) is None


def test_real_files_give_the_same_times_and_frames_on_demand(real_data):
    paths = [*real_data.glob("formats/*"), real_data / "samples/kinetics400/SOX5yA1l24A.mp4"]
    sought = {path: index_frames(path, CAPS) for path in paths}
    assert sum(index is not None for index in sought.values()) > 12
    for path, index in sought.items():
        if index:
            assert_sought_frames_are_exact(path, index)


def assert_sought_frames_are_exact(path, index):
    whole = list(decode.frames_to_cache(path, CAPS))
    assert index.times == pytest.approx([frame.seconds for frame in whole], abs=1e-6), path
    rows = np.union1d(np.random.default_rng(0).integers(len(whole), size=20), len(whole) - 1)
    for row, found in zip(rows, seeking.frames_at(path, CAPS, index, rows), strict=True):
        assert np.array_equal(found.image.to_ndarray(), whole[row].image.to_ndarray()), (path, row)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize(
    "options",
    [
        {"vcodec": "libx264", "x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0"},
        {"vcodec": "libx264", "g": 10, "bf": 0},
        {"vcodec": "libx265", "x265-params": "keyint=12:temporal-layers=3:log-level=0"},
        {"vcodec": "mpeg4", "g": 12, "bf": 2},
    ],
    ids=["open H.264", "H.264 without B-frames", "layered HEVC", "MPEG-4"],
)
def test_sought_frames_are_exact_however_the_file_is_coded(tmp_path, name, options):
    path = encode(tmp_path / name, drifting_texture(150), **options)
    assert_sought_frames_are_exact(path, index_frames(path, CAPS))


def test_frames_above_the_rate_cap_are_not_decoded(tmp_path, monkeypatch):
    options = {"vcodec": "libx264", "x264-params": "bframes=3:b-adapt=0"}
    path = encode(tmp_path / "v.mp4", drifting_texture(121), fps=60, **options)
    every = list(decode.frames_to_cache(path, FrameSettings(max_fps=60)))
    decoded, timed = [], decode.timed
    monkeypatch.setattr(
        decode, "timed", lambda *a, **k: (decoded.append(f) or f for f in timed(*a, **k))
    )
    for found, expected in zip(decode.frames_to_cache(path, CAPS), every[::2], strict=True):
        assert found.seconds == pytest.approx(expected.seconds)
        assert np.array_equal(found.image.to_ndarray(), expected.image.to_ndarray())
    assert len(decoded) < 70


def test_overlapping_windows_compute_each_field_once(tmp_path, monkeypatch):
    path = encode(tmp_path / "v.mp4", drifting_texture(100), fps=30)
    frames, cache = list(decode.frames_to_cache(path, CAPS)), FlowInput(frames=4, step=0.08).cache
    calls, flow = [], tvl1.flow
    monkeypatch.setattr(tvl1, "flow", lambda *pair: calls.append(pair) or flow(*pair))

    def fields_of(window):
        lazy = FlowOnDemand(window, cache, 1)
        return rgb_frames(lazy, range(len(lazy.times))).astype(float)

    first = Window(frames[:62], None)
    fields_of(first)
    shared = fields_of(Window(frames[31:93], first))
    assert len(calls) == int(92 / 30 / 0.08)
    assert mean_error(shared, fields_of(Window(frames[31:93], None))) < 0.5
