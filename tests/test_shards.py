import fcntl
import shutil

import av
import cv2
import h5py
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import actionmill
from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.inputs.stills import StillsInput
from actionmill.storage.shards.layout import ShardSet, shard_of
from actionmill.storage.shards.reader import MAX_OPEN_SHARDS, Shard, shard_holding
from actionmill.storage.shards.writer import write_shard
from actionmill.video.container import UnreadableVideo
from actionmill.video.packets import compress
from actionmill.video.sampling import spread
from actionmill.video.timing import TimedFrame
from actionmill.workflow.jobs import VERSIONS
from media import cached, drifting_texture, encode, grey_ramp, indices_of, rgb_frames


def packets_of(frames):
    images = (av.VideoFrame.from_ndarray(each.copy(), "rgb24") for each in frames)
    return compress(
        TimedFrame(index / 25, image.reformat(format="yuv420p"))
        for index, image in enumerate(images)
    )


@given(
    count=st.integers(1, 60),
    half_size=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    data=st.data(),
)
def test_any_frames_equal_those_of_a_plain_decode(count, half_size, data, tmp_path_factory):
    packets = list(packets_of(drifting_texture(count, (2 * half_size[0], 2 * half_size[1]))))
    decoder = av.CodecContext.create("mpeg2video", "r")
    plain = [
        image.to_ndarray(format="rgb24")
        for packet in [*(av.Packet(each.data + bytes(64)) for each in packets), None]
        for image in decoder.decode(packet)
    ]
    path = tmp_path_factory.mktemp("shard") / "0.h5"
    write_shard(path, [("before", packets_of(grey_ramp(3))), ("clip", iter(packets))])
    indices = sorted(data.draw(st.lists(st.integers(0, count - 1), min_size=1, max_size=12)))
    assert len(plain) == count
    assert np.array_equal(rgb_frames(Shard(path).video("clip"), indices), np.stack(plain)[indices])


@pytest.mark.parametrize("count", [256, 257, 515])
def test_no_frame_is_lost_between_writes(count, tmp_path):
    frames = np.concatenate([grey_ramp(30, (16, 16))] * 18)[:count]
    write_shard(tmp_path / "0.h5", [("clip", packets_of(frames))])
    assert indices_of(rgb_frames(Shard(tmp_path / "0.h5").video("clip"))) == indices_of(frames)


def test_same_input_gives_same_bytes(tmp_path):
    for name in "ab":
        write_shard(tmp_path / name, [("clip", packets_of(drifting_texture(30)))])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_video_that_fails_midway_leaves_only_its_reason(tmp_path):
    def failing():
        yield from packets_of(drifting_texture(300))
        raise UnreadableVideo(tmp_path, "it is cut short")

    clips = [("bad", failing()), ("good", packets_of(grey_ramp(9)))]
    assert write_shard(tmp_path / "0.h5", clips) == {"bad": "it is cut short"}
    shard = Shard(tmp_path / "0.h5")
    assert (shard.rejection("bad"), shard.rejection("good")) == ("it is cut short", "")
    assert indices_of(rgb_frames(shard.video("good"))) == list(range(9))


def test_interrupted_write_leaves_the_old_shard(tmp_path):
    def interrupted():
        yield from packets_of(grey_ramp(3))
        raise KeyboardInterrupt

    write_shard(tmp_path / "0.h5", [("clip", packets_of(grey_ramp(9)))])
    with pytest.raises(KeyboardInterrupt):
        write_shard(tmp_path / "0.h5", [("clip", interrupted())])
    assert [path.name for path in tmp_path.iterdir()] == ["0.h5"]
    assert len(Shard(tmp_path / "0.h5").video("clip")) == 9


def test_reads_while_the_file_is_locked(tmp_path):
    write_shard(tmp_path / "0.h5", [("clip", packets_of(grey_ramp(3)))])
    with (tmp_path / "0.h5").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert len(Shard(tmp_path / "0.h5").video("clip")) == 3


def test_newer_format_is_refused(tmp_path):
    write_shard(tmp_path / "0.h5", [])
    with h5py.File(tmp_path / "0.h5", "r+") as file:
        file.attrs["format"] = 99
    with pytest.raises(InputError, match=r"0\.h5 has format version 99"):
        Shard(tmp_path / "0.h5")


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [0, 0, 0, 0]), (2, [0, 0, 1, 1]), (20, [2, 7, 12, 17])]
)
def test_tiles_spread_over_the_video(count, expected, tmp_path):
    video = cached(encode(tmp_path / "ramp.mp4", grey_ramp(count), fps=10), tmp_path)
    write_shard(tmp_path / "tiles.h5", [("clip", StillsInput(frames=4).derive(video))])
    assert indices_of(rgb_frames(Shard(tmp_path / "tiles.h5").video("clip"))) == expected


def test_real_frames_keep_their_quality(real_data, tmp_path):
    for pattern, least in [("ucf10/*/*/*_g0[12]_c01.avi", 40), ("samples/kinetics400/[RS]*", 37)]:
        qualities = [
            cv2.PSNR(rgb_frames(cached(path, tmp_path)), actionmill.read_video(path))
            for path in real_data.glob(pattern)
        ]
        assert np.mean(qualities) > least


def test_golden_cache(tmp_path):
    """If this fails, cached frames have changed: raise the stages' versions with the figures."""
    assert (VERSIONS["frames"], VERSIONS["tiles"]) == (1, 1)
    assert [shard_of(name, 32) for name in ("a/x.mp4", "b/x.mp4", "ü.avi")] == [13, 3, 21]
    source = encode(tmp_path / "clip.mkv", drifting_texture(40, (128, 96)), fps=50, vcodec="ffv1")
    video = cached(source, tmp_path, FrameSettings(short_side=48))
    assert (video.width, video.height, len(video)) == (64, 48, 24)
    assert video.times[:5] == pytest.approx([0, 0.04, 0.06, 0.1, 0.14])
    assert rgb_frames(video, [5])[0, 20, 30] == pytest.approx([158, 57, 28], abs=4)
    assert spread(video.times, 4).tolist() == [3, 9, 14, 20]
    packets = list(StillsInput(frames=24).derive(video))
    assert "".join("IPB"[each.kind] for each in packets) == "IPBPBPBPBPBIBPBPBPBPBPBI"
    # Another build of FFmpeg may round differently; another quantiser moves it further.
    assert sum(len(each.data) for each in packets) == pytest.approx(5242, rel=0.05)


def test_open_files_stay_bounded(tmp_path):
    shards = ShardSet(tmp_path, 4 * MAX_OPEN_SHARDS)
    write_shard(tmp_path / "empty.h5", [])
    for number in range(shards.count):
        shutil.copy(tmp_path / "empty.h5", shards.path(number))
    before = psutil.Process().num_fds()
    for name in range(2 * shards.count):
        shard_holding(str(name), shards)
    assert psutil.Process().num_fds() - before <= MAX_OPEN_SHARDS
