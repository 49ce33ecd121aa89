"""Labels go by the clock of a player, whatever a file's own timestamps are."""

import cv2
import ffmpeg
import numpy as np
import pytest

from actionmill.config.settings import FrameSettings, LabelSettings
from actionmill.datasets.manifest import build_manifest
from actionmill.errors import InputError
from actionmill.video.container import facts_of
from actionmill.video.decode import frames_to_cache
from media import encode, grey_ramp, indices_of


def shown(path, start, end, **options):
    frames = frames_to_cache(path, FrameSettings(), start=start, end=end, **options)
    return indices_of(frame.image.to_ndarray(format="rgb24") for frame in frames)


@pytest.mark.parametrize("offsets", [(0, 900), (900, 0), (0, 90_000)])
def test_clock_that_jumps(tmp_path, offsets):
    parts = [
        encode(tmp_path / f"{at}.ts", half, fps=2, vcodec="libx264", output_ts_offset=at, g=4)
        for half, at in zip(np.split(grey_ramp(30), 2), offsets, strict=True)
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert facts_of(path).seconds == pytest.approx(15, abs=1)
    assert shown(path, 12, 14) == [24, 25, 26, 27]


@pytest.mark.parametrize("name", ["late.mkv", "late.mp4"])
def test_picture_that_starts_after_the_sound(tmp_path, name):
    picture = ffmpeg.input(
        str(encode(tmp_path / "ramp.mp4", grey_ramp(30), fps=2, g=4)), itsoffset=3
    )
    sound = ffmpeg.input("sine=d=18", f="lavfi")
    ffmpeg.output(sound, picture, str(tmp_path / name), vcodec="copy").run(quiet=True)
    assert shown(tmp_path / name, 3.9, 4.9) == [2, 3]
    assert shown(tmp_path / name, 14.9, 15.9) == [24, 25]
    times = [frame.seconds for frame in frames_to_cache(tmp_path / name, FrameSettings())]
    assert times[-1] == pytest.approx(17.5, abs=0.1)


def test_frame_stays_on_show_through_a_gap(tmp_path):
    gap = {"vf": "select='lt(n,5)+gt(n,24)'", "vsync": "vfr"}
    path = encode(tmp_path / "screen.mp4", grey_ramp(30), fps=5, **gap)
    assert shown(path, 2, 3) == [4] * 10
    assert shown(path, 5.05, 5.15) == [25]


@pytest.mark.parametrize(("name", "options"), [("a.wmv", {}), ("a.webm", {"live": 1})])
def test_header_without_a_true_rate_or_length(tmp_path, name, options):
    path = encode(tmp_path / name, grey_ramp(30), fps=23, **options)
    assert facts_of(path)[:2] == pytest.approx((30 / 23, 23), rel=0.05)
    assert shown(path, 0.98, 1.1) == [23, 24, 25]


def test_folders_of_numbered_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for take in "hop/take1", "wave/take2":
        (folder := tmp_path / "data/raw/mine" / take).mkdir(parents=True)
        for number, frame in enumerate(grey_ramp(12), 1):
            cv2.imwrite(str(folder / f"img{number}.png"), frame)
    with pytest.raises(InputError, match="Give their frame rate with --fps"):
        build_manifest("mine", None)
    slow, fast = (build_manifest("mine", None, LabelSettings(fps=fps)).clips for fps in (5, 10))
    assert [(clip.video, clip.label) for clip in slow] == [
        ("hop/take1", "hop"),
        ("wave/take2", "wave"),
    ]
    assert slow[0].sha256 != fast[0].sha256
    assert shown(folder, 1.6, 2.2, fps=5) == [8, 9, 10]
