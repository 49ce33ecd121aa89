"""Frames that are made on demand, against the ones that the stages cache."""

import numpy as np
import pytest

from actionmill.config.settings import FrameSettings
from actionmill.inputs.flow import FlowInput
from actionmill.video import decode, seeking
from actionmill.video.flow.flow_cache import flow_frames
from actionmill.video.on_demand import FlowOnDemand, FramesOnDemand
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
    times = seeking.frame_times(path, CAPS)
    assert times == pytest.approx(whole.times, abs=1e-6)
    count = len(times)
    wanted = [0, 1, count // 2, count // 2, count // 2 + 3, count - 1]
    found = rgb_frames(FramesOnDemand(path, CAPS, times), wanted)
    assert max(map(mean_error, found, rgb_frames(whole, wanted))) < 2


def test_files_whose_times_cannot_be_trusted_are_not_sought_in(tmp_path):
    frames = drifting_texture(100)
    assert seeking.frame_times(encode(tmp_path / "v.avi", frames), CAPS) is None
    for name in "v.mkv", "v.mp4":
        path = encode(tmp_path / name, frames, movflags="faststart")
        assert len(seeking.frame_times(path, CAPS)) == 100
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert seeking.frame_times(path, CAPS) is None


def test_real_files_give_the_same_times_and_frames_on_demand(real_data):
    paths = [*real_data.glob("formats/*"), real_data / "samples/kinetics400/SOX5yA1l24A.mp4"]
    sought = {path: seeking.frame_times(path, CAPS) for path in paths}
    assert sum(times is not None for times in sought.values()) > 12
    for path, times in sought.items():
        if times is not None:
            whole = list(decode.frames_to_cache(path, CAPS))
            assert times == pytest.approx([frame.seconds for frame in whole], abs=1e-6), path
            (last,) = seeking.frames_at(path, CAPS, times[-1:])
            assert np.array_equal(last.image.to_ndarray(), whole[-1].image.to_ndarray()), path
