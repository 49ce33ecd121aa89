"""Datasets as users bring them: awkward, growing, and with leaks that no name gives away."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import actionmill
from actionmill.config.settings import FrameSettings
from actionmill.storage.files import read_csv
from actionmill.video import decode
from actionmill.video.container import UnreadableVideo
from actionmill.video.decode import frames_to_cache
from actionmill.workflow.plan.preparation import check_room
from actionmill.workflow.project import template
from media import drifting_texture, encode, encode_quickly
from projects import coloured_video

OWN = "reports/mine_own.json"


def index_of(project, dataset="mine"):
    return read_csv(project.root / f"data/index/{dataset}.csv")


def test_five_videos_with_one_frame_and_4k_portrait_among_them(project):
    folder = project.root / "data/raw/mine"
    for seed in range(3):
        coloured_video(folder / f"red/{seed}.avi", 0, seed)
    encode(folder / "green/one frame.MP4", np.full((1, 24, 32, 3), (0, 200, 0), np.uint8))
    tall = np.broadcast_to(np.uint8([20, 150, 40]), (2, 3840, 2160, 3))
    encode(folder / "green/tall.mov", tall, preset="ultrafast")
    assert project.build(OWN)["videos"]["used"] == 5
    assert (
        actionmill.load(project.root / "models/mine_own").predict(folder / "green/tall.mov").label
        == "green"
    )
    project.set("models.own.hold_out", True)
    (folder / "red/2.avi").unlink()
    project.run("actionmill", "forget", "mine")
    (project.root / "data/index/mine.csv").unlink()
    with pytest.raises(actionmill.InputError, match="three to be validated"):
        project.build(OWN)


def test_segments_of_a_long_recording_are_clips(project):
    frames = np.tile(drifting_texture(10, (32, 24)) // 3, (120, 1, 1, 1))
    for segment, part in enumerate(np.split(frames, 12)):
        part[..., segment % 2] += 100 + 4 * segment
    encode(project.root / "data/raw/mine/all.mp4", frames, fps=10)
    rows = [f"all.mp4;{['red', 'green'][n % 2]};{10 * n};{10 * n + 9},5\n" for n in range(12)]
    table = "File;Class;Start;End\n" + "".join(rows)
    (project.root / "data/raw/mine/labels.csv").write_text(table)
    report = project.build(OWN)
    assert (report["top1"], report["videos"]["used"]) == (100, 12)
    assert "show one scene" in " ".join(report["notes"])
    assert [(row["start"], row["end"]) for row in index_of(project)[:2]] == [
        ("0.0", "9.5"),
        ("10.0", "19.5"),
    ]


@pytest.mark.parametrize("name", ["x.mp4", "x.mkv", "x.avi", "x.ts", "x.h264"])
def test_seeking_gives_the_frames_that_reading_on_would(name, tmp_path, monkeypatch):
    path = encode(tmp_path / name, drifting_texture(400), fps=10, vcodec="libx264", g=25)
    whole = list(frames_to_cache(path, FrameSettings()))
    decoded, timed = [], decode.timed
    monkeypatch.setattr(
        decode, "timed", lambda *a, **k: (decoded.append(f) or f for f in timed(*a, **k))
    )
    segment = list(frames_to_cache(path, FrameSettings(), start=30.3, end=31.3))
    assert [frame.seconds for frame in segment] == pytest.approx(np.arange(10) / 10)
    for ours, theirs in zip(segment, whole[303:313], strict=True):
        assert np.array_equal(ours.image.to_ndarray(), theirs.image.to_ndarray())
    assert len(decoded) < 100 or name.endswith("h264")  # a bare stream has no timestamps


def test_video_past_a_limit_is_refused_from_its_header(tmp_path):
    with pytest.raises(UnreadableVideo, match="limit of 8192 pixels"):
        actionmill.read_video(encode(tmp_path / "wide.mp4", np.zeros((1, 16, 8200, 3), np.uint8)))
    with pytest.raises(UnreadableVideo, match="limit of 24 hours"):
        actionmill.read_video(encode(tmp_path / "long.mkv", drifting_texture(100), fps="1/1000"))


def test_run_whose_shards_will_not_fit_is_refused_before_any_job(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    project.set("frames.max_fps", 20)
    with pytest.raises(actionmill.InputError, match="The shards need about"):
        project.build("reports/my_set_own.json")
    assert not list(project.root.glob("data/frames/my_set/*20fps"))


def test_room_is_checked_on_each_disk(tmp_path, monkeypatch):
    roomy, tight = tmp_path / "frames/mine", Path("/dev/flow/mine")
    free = {tmp_path: 100, Path("/dev"): 10}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free[path]))
    check_room({roomy: 95, tight: 9})
    with pytest.raises(actionmill.InputError, match="and /dev has"):
        check_room({roomy: 1, tight: 11})
    with pytest.raises(actionmill.InputError, match="The shards need about"):
        check_room({roomy: 60, tmp_path / "tiles": 60})


def test_edited_index_is_rebuilt_and_a_damaged_record_of_the_draw_is_named(project):
    table, about = project.root / "data/index/my_set.csv", "data/index/my_set/about.json"
    before = table.read_text()
    table.write_text(before.replace(",", ";"))
    project.build("reports/my_set_own.json")
    assert table.read_text() == before
    for damage in "{", "[]", '{"format": 1}':
        (project.root / about).write_text(damage)
        with pytest.raises(actionmill.InputError, match=f"{about} is damaged"):
            project.build("reports/my_set_own.json")


def test_added_videos_move_no_old_clip_and_a_re_encoded_copy_follows_its_original(project):
    folder = project.root / "data/raw/mine"

    def subsets_after_adding(seeds):
        for seed in seeds:
            colour = np.random.default_rng(seed).integers(0, 220, 3, np.uint8)
            frames = drifting_texture(8, (32, 24), seed) // 8 + colour
            encode_quickly(folder / f"{seed % 2}/{seed}.avi", frames)
        project.build(OWN)
        return {row["video"]: row["split1"] for row in index_of(project)}

    before = subsets_after_adding(range(10))
    tested = next(video for video in before if before[video] == "test")
    encode(folder / f"{tested}.mp4", actionmill.read_video(folder / tested), crf=10)
    after = subsets_after_adding(range(10, 20))
    assert after.items() >= {**before, f"{tested}.mp4": "test"}.items()
    assert len(after) > 18


def test_leak_across_a_users_own_split_is_found_by_content(project):
    folder = project.root / "data/raw/mine"
    for channel, label in enumerate(["red", "green"]):
        for seed in range(3):
            video = coloured_video(folder / f"train/{label}/{seed}.avi", channel, seed)
    encode_quickly(folder / "test/green/copy.avi", actionmill.read_video(video))
    report = project.build(OWN)
    assert (report["protocol"], report["splits"][0]["n_test_with_sibling_in_training"]) == (
        "given",
        1,
    )


def test_the_docs_way_to_add_a_model(project):
    page = (
        (template() / "docs/guides/add-a-model.md").read_text().partition("## In your project")[2]
    )
    code, entry = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    (project.root / "mine.py").write_text(code)
    (project.root / "params.yaml").write_text(entry)
    assert project.build("reports/my_set_mine.json")["top1"] == 100
    video = coloured_video(project.root / "new.avi", 1, 99)
    assert "green" in project.run(
        "actionmill", "predict", "models/my_set_mine", video, "--top", "1"
    )
    project.edit("mine.py", "nn.ReLU()", "nn.Tanh()")
    with pytest.raises(actionmill.InputError, match=r"needs mine\.py as it was in training"):
        actionmill.load(project.root / "models/my_set_mine")


def test_a_single_class_folder_is_explained(project):
    encode(project.root / "data/raw/lone/wave/first.mp4", drifting_texture(5))
    output = project.run("snakemake", "data/index/lone.csv", fails=True)
    assert "a folder for each class, at least two" in output
