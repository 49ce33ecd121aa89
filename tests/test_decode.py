import struct
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import ffmpeg
import numpy as np
import pytest

import actionmill
from actionmill.config.settings import FrameSettings
from actionmill.video.container import UnreadableVideo
from actionmill.video.decode import frames_to_cache
from media import (
    cached,
    drifting_texture,
    encode,
    grey_ramp,
    indices_of,
    mean_error,
    rgb_frames,
    shown_by_ffmpeg,
)


def assert_matches_ffmpeg(path, tmp_path):
    expected, frames = shown_by_ffmpeg(path), actionmill.read_video(path)
    assert (frames.shape, frames.dtype) == (expected.shape, np.uint8), path.name
    assert max(map(mean_error, frames, expected)) < 2.5, path.name

    video = cached(path, tmp_path, FrameSettings(max_fps=240))
    assert len(video) == len(expected), path.name
    shape = expected.shape[2] / expected.shape[1]
    assert video.width / video.height == pytest.approx(shape, rel=0.015), path.name
    for ours, theirs in zip(rgb_frames(video)[::5], expected[::5], strict=True):
        coarse = [
            cv2.resize(each, (16, 12), interpolation=cv2.INTER_AREA) for each in (ours, theirs)
        ]
        assert mean_error(*coarse) < 3, path.name


@pytest.mark.parametrize("folder", ["formats", "samples"])
def test_real_files_decode_as_ffmpeg_shows_them(real_data, folder, tmp_path):
    files = [path for path in sorted((real_data / folder).rglob("*")) if path.is_file()]
    assert len(files) > 10
    for path in files:
        if path.name not in ("nasa_13013_hdr.mp4", "bt2020_10bit.mp4"):  # we tone-map these
            assert_matches_ffmpeg(path, tmp_path)


def test_packed_b_frames_get_even_times(real_data):
    path = next((real_data / "samples/hmdb51/punch").iterdir())
    times = [frame.seconds for frame in frames_to_cache(path, FrameSettings())]
    assert np.diff(times)[1:-1] == pytest.approx(1 / 30)


@pytest.mark.parametrize(
    "options",
    [
        {"vf": "scale=out_color_matrix=bt709", "colorspace": "bt709"},
        {"pix_fmt": "yuvj420p"},
        {"pix_fmt": "yuv444p10le"},
        {"pix_fmt": "gray"},
        {"vf": "setsar=2"},
        {"vf": "scale=63:47", "pix_fmt": "yuv444p"},
        {"bsf:v": "h264_metadata=colour_primaries=3:transfer_characteristics=3"},
        {"bsf:v": "h264_metadata=matrix_coefficients=3"},
    ],
    ids=str,
)
def test_colour_and_pixel_shape(options, tmp_path):
    # Smooth, because FFmpeg's versions place chroma samples differently.
    frames = np.stack([cv2.resize(frame[:16, :21], (64, 48)) for frame in drifting_texture(4)])
    path = encode(tmp_path / "clip.mp4", frames, vcodec="libx264", **options)
    assert_matches_ffmpeg(path, tmp_path)


@pytest.mark.parametrize("curve", ["smpte2084", "arib-std-b67"])
def test_hdr_looks_like_the_sdr_that_it_was_made_from(curve, tmp_path):
    sdr = np.stack([cv2.resize(frame[:16, :21], (64, 48)) for frame in drifting_texture(3)])
    to_light = "format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:p=bt709:t=linear:npl=203"
    to_hdr = f"format=gbrpf32le,zscale=t={curve}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = {"color_trc": curve, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    options = {"vcodec": "libx264", "crf": 5, "pix_fmt": "yuv420p10le", **tags}
    path = encode(tmp_path / "hdr.mp4", sdr, vf=f"{to_light},{to_hdr}", **options)
    assert mean_error(shown_by_ffmpeg(path), sdr) > 15  # washed out, where nothing maps it
    assert mean_error(actionmill.read_video(path), sdr) < 3.5
    assert mean_error(rgb_frames(cached(path, tmp_path)), sdr) < 4.5


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turn", [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)])
def test_display_matrix(turn, mirrored, tmp_path):
    frames = np.zeros((2, 32, 64, 3), np.uint8)
    frames[:, :16, :16] = 255
    path = encode(tmp_path / "phone.mov", frames, vcodec="libx264")
    a, b, c, d = (65536 * value for value in turn)
    a, c = (-a, -c) if mirrored else (a, c)
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert actionmill.read_video(path).shape[1:3] == ((64, 32) if b else (32, 64))
    assert_matches_ffmpeg(path, tmp_path)


def test_avi_with_b_frames_gives_each_frame_once_in_order(tmp_path):
    path = encode(tmp_path / "ramp.avi", grey_ramp(20), vcodec="mpeg4", bf=2)
    assert indices_of(actionmill.read_video(path)) == list(range(20))
    assert cached(path, tmp_path).times == pytest.approx(np.arange(20) / 25)


def test_stream_without_timestamps(tmp_path):
    path = encode(tmp_path / "raw.h264", grey_ramp(12), fps=10)
    assert cached(path, tmp_path).times == pytest.approx(np.arange(12) / 10)


@pytest.mark.parametrize("claimed", [13, 40])
def test_header_that_overstates_the_length(claimed, tmp_path):
    path = encode(tmp_path / "ramp.avi", grey_ramp(12), vcodec="mpeg4")
    content = bytearray(path.read_bytes())
    for chunk, offset in [(b"avih", 24), (b"strh", 40)]:
        assert struct.unpack_from("<I", content, content.index(chunk) + offset) == (12,)
        struct.pack_into("<I", content, content.index(chunk) + offset, claimed)
    path.write_bytes(content)
    assert indices_of(rgb_frames(cached(path, tmp_path))) == list(range(12))


def test_tag_that_is_not_utf8(tmp_path):
    path = encode(tmp_path / "ramp.avi", grey_ramp(5), vcodec="mpeg4", metadata="title=XYZ")
    path.write_bytes(path.read_bytes().replace(b"XYZ", b"X\x8cZ"))
    assert len(actionmill.read_video(path)) == 5


def test_variable_frame_rate_keeps_real_times(tmp_path):
    stamps = [*range(10), *range(10, 70, 6)]
    with av.open(tmp_path / "ramp.mkv", "w") as container:
        stream = container.add_stream("libx264", 30, width=48, height=32)
        for stamp, pixels in zip(stamps, grey_ramp(20), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    video = cached(tmp_path / "ramp.mkv", tmp_path)
    assert video.times == pytest.approx(np.array(stamps) / 30, abs=1e-3)
    assert indices_of(rgb_frames(video)) == list(range(20))


def test_size_that_changes_midway(tmp_path):
    parts = [
        encode(tmp_path / f"{w}.ts", grey_ramp(10, (w, 32)), vcodec="libx264") for w in (48, 96)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert actionmill.read_video(tmp_path / "joined.ts").shape == (20, 32, 48, 3)
    assert indices_of(rgb_frames(cached(tmp_path / "joined.ts", tmp_path))) == 2 * list(range(10))


@pytest.mark.parametrize(("fps", "kept"), [(25, 30), (29.97, 30), (30, 30), (50, 18), (60, 15)])
def test_rate_cap(fps, kept, tmp_path):
    video = cached(encode(tmp_path / "ramp.mkv", grey_ramp(30), fps=fps), tmp_path)
    assert len(video) == kept
    assert video.times * fps == pytest.approx(indices_of(rgb_frames(video)), abs=0.1)


@pytest.mark.parametrize(
    ("size", "stored"), [((96, 64), (48, 32)), ((64, 96), (32, 48)), ((512, 32), (128, 8))]
)
def test_size_cap(size, stored, tmp_path):
    path = encode(tmp_path / "clip.mp4", grey_ramp(2, size))
    video = cached(path, tmp_path, FrameSettings(short_side=32))
    assert (video.width, video.height) == stored


def test_stretch_of_a_video(tmp_path):
    path = encode(tmp_path / "ramp.mp4", grey_ramp(30), fps=10)
    frames = list(frames_to_cache(path, FrameSettings(), start=0.95, end=1.25))
    assert indices_of(frame.image.to_ndarray(format="rgb24") for frame in frames) == [10, 11, 12]
    assert frames[0].seconds == 0


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_file_cut_in_half(name, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (50, 48, 64, 3), np.uint8)
    path = encode(tmp_path / name, noise, movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableVideo, match=f"{name} cannot be read: it is cut short"):
        actionmill.read_video(path)


@pytest.mark.parametrize(
    ("content", "reason"), [(b"", "empty"), (b"<html>", "not a video"), (None, "No such file")]
)
def test_file_that_is_no_video(content, reason, tmp_path):
    if content is not None:
        (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(UnreadableVideo, match=reason):
        actionmill.read_video(tmp_path / "clip.mp4")


def test_sound_alone(tmp_path):
    ffmpeg.input("sine=d=0.2", f="lavfi").output(str(tmp_path / "sound.mp4")).run(quiet=True)
    with pytest.raises(UnreadableVideo, match="no video stream"):
        actionmill.read_video(tmp_path / "sound.mp4")


@pytest.mark.parametrize("name", ["long.mkv", "long.mp4"])
def test_sound_that_outlasts_the_picture_is_no_cut(name, tmp_path):
    streams = [ffmpeg.input(source, f="lavfi") for source in ("testsrc=d=1:s=64x48", "sine=d=5")]
    ffmpeg.output(*streams, str(tmp_path / name)).run(quiet=True)
    assert len(actionmill.read_video(tmp_path / name)) == 25


# Measured in a grandchild: a child's own peak starts from the size of the process that forked it.
PEAK_OF_CACHING = """
import os, pathlib, sys
if not os.fork():
    import media
    media.cached(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[1]).parent)
else:
    _, status, usage = os.wait3(0)
    print(usage.ru_maxrss)
    sys.exit(status != 0)
"""


def test_memory_does_not_grow_with_length(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1000, 96, 128, 3), np.uint8)
    short, long = encode(tmp_path / "short.avi", noise), tmp_path / "long.avi"
    ffmpeg.input(str(short), stream_loop=5).output(str(long), c="copy").run(quiet=True)
    commands = [[sys.executable, "-c", PEAK_OF_CACHING, path] for path in (short, long)]
    peaks = [int(subprocess.check_output(each, cwd=Path(__file__).parent)) for each in commands]
    assert peaks[1] < 1.1 * peaks[0]


def test_avi_with_nested_b_frames_keeps_its_pace(tmp_path):
    path = encode(tmp_path / "x.avi", drifting_texture(60), fps=10, vcodec="libx264")
    times = [frame.seconds for frame in frames_to_cache(path, FrameSettings())]
    assert times == pytest.approx(np.arange(60) / 10, abs=0.11)
