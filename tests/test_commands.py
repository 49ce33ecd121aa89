"""Commands that meet broken links, odd names, full disks and folders that are in use."""

import errno
import os
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

import pytest

from actionmill.datasets.clips import UNOPENABLE
from actionmill.datasets.layouts import RAW, check_outside_datasets, require_layout
from actionmill.datasets.manifest import build_manifest
from actionmill.datasets.public import demo
from actionmill.errors import InputError, explanation_of
from actionmill.video.decode import read_video
from actionmill.workflow.jobs import Context, FetchJob
from actionmill.workflow.project import init
from actionmill.workflow.stages import fetch
from projects import ENVIRONMENT, REPORTS, Project, coloured_video


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def put(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(target)


@pytest.mark.parametrize("broken", ["", "/mine", "/mine/class", "/mine/class/x.mp4"])
def test_broken_link_in_place_of_the_videos_is_an_error(here, broken):
    put("data/manifest/mine/manifest.json")
    assert build_manifest("mine", None) is None
    link(f"data/raw{broken}", "nowhere")
    with pytest.raises(InputError, match=r"data/raw.*Reconnect"):
        build_manifest("mine", None)


def test_broken_link_is_named_before_the_first_run_too(here):
    link("data/raw", "nowhere")
    with pytest.raises(InputError, match="data/raw is a link to nowhere"):
        require_layout("mine")


def test_link_to_itself_is_an_unreadable_video(here):
    put("data/raw/mine/a/x.mp4", "data/raw/mine/b/y.mp4")
    link("data/raw/mine/a/loop.mp4", "loop.mp4")
    link("data/raw/mine/loop", "loop")
    clips = build_manifest("mine", None).clips
    assert [clip.video for clip in clips if clip.sha256 == UNOPENABLE] == ["a/loop.mp4"]


def test_demo_is_the_same_bytes_every_time(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "VIDEOS_PER_CLASS", 6)
    runs = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        demo.generate(folder)
        runs.append({path.name: path.read_bytes() for path in folder.glob("*/*")})
    assert [name for name in runs[0] if runs[0][name] != runs[1][name]] == []


@pytest.mark.parametrize("other_disk", [False, True])
def test_killed_demo_leaves_nothing_among_the_videos(here, monkeypatch, other_disk):
    Path("disk/raw").mkdir(parents=True)
    link("data/raw", here.root / "disk/raw")
    monkeypatch.setattr(demo, "VIDEOS_PER_CLASS", 1)
    rename = Path.rename

    def rename_within_a_disk(source, target):
        if other_disk and not source.resolve().is_relative_to(here.root / "disk"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_within_a_disk)
    if not (child := os.fork()):
        try:
            step = (shutil, "copyfile") if other_disk else (demo, "_scene")
            setattr(*step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            fetch.run(FetchJob("demo", Path("marker"), None), Context())
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert list(RAW.iterdir()) == []
    fetch.run(FetchJob("demo", Path("marker"), None), Context())
    assert len(list(RAW.glob("demo/*/*"))) == 4
    assert [path.name for path in Path("disk").iterdir()] == ["raw"]


@pytest.mark.parametrize("content", ["{}", "[]", "1", '{"key": "", "files": 1, "made_from": 1}'])
def test_damaged_stamp_makes_its_result_stale(project, content):
    for name in ("", ".work/digests/"):
        (project.root / f"{name}reports/my_set_own/report.stamp").write_text(content)
    assert project.work_to_build(REPORTS[1]) == {"report": 1}


def test_report_follows_the_files_of_every_split(project):
    project.set("index.folds", 2)
    project.set("models.own.protocol", "kfold")
    project.build(REPORTS[1])
    (project.root / "models/my_set_own/split1/inference.json").write_text("{}")
    assert project.work_to_build(REPORTS[1]) == {"report": 1}


def test_full_disk_under_sqlite_is_explained(tmp_path):
    database = sqlite3.connect(tmp_path / "state.db")
    database.execute("pragma max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError) as failure:
        database.execute("create table hashes (md5)")
    assert explanation_of(failure.value).startswith("The disk is full")
    assert "Make room" in explanation_of(sqlite3.OperationalError("disk I/O error"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_render_takes_a_name_that_is_not_utf8(project, monkeypatch):
    name = os.fsdecode(b"caf\xe9")
    coloured_video(project.root / "x.avi", 0, 0).rename(project.root / f"{name}.avi")
    monkeypatch.setitem(ENVIRONMENT, "PYTHONIOENCODING", "utf-8:strict")
    project.run("actionmill", "predict", "models/my_set_own", f"{name}.avi", "--render")
    project.run("actionmill", "flow", f"{name}.avi", "--method", "farneback")
    for kind in ("labelled", "flow"):
        assert len(read_video(project.root / f"{name}.{kind}.mp4"))


def test_no_command_writes_a_video_into_a_class_folder(project):
    green = Project(project.root / "data/raw/my_set/green")
    before = set(green.root.iterdir())
    for command in (["predict", project.root / "models/my_set_own", "--render"], ["flow"]):
        assert "training data" in green.run("actionmill", *command, "./-dash.avi", fails=True)
    assert set(green.root.iterdir()) == before


@pytest.mark.parametrize("linked", ["", "/mine", "/mine/a", "/mine/train/a"])
def test_class_folder_is_recognised_behind_a_link(here, linked):
    put("disk/videos/x.mp4")
    link(f"project/data/raw{linked}", here.root / "disk/videos")
    check_outside_datasets(Path("disk/new.mp4"), Path("project/models/m"))
    with pytest.raises(InputError, match="training data"):
        check_outside_datasets(Path("disk/videos/new.mp4"), Path("project/models/m"))


def test_init_ignores_none_of_the_users_own_files(here):
    own = [
        *("data/notes.csv", "data/raw/survey [1].csv", "data/raw/forms/a.txt", "data/flow/x.csv"),
        *("models/my_net.py", "models/my_old/w.bin", "logs/diary.md", "reports/a/talk.html"),
    ]
    put(*own, "data/raw/mine/a/x.mp4", "logs/secret.key")
    Path(".gitignore").write_text("*.key")
    init(Path())
    later = ["data/later.csv", "models/later/net.py"]
    put(*later, "data/raw/new/a/x.mp4", "data/flow/mine/0.h5", "data/index/mine.csv")
    put("models/mine_hdca/experiment.json", "logs/train/x.log", "reports/mine_hdca.html")
    seen = here.run("git", "ls-files", "-oz", "--exclude-standard", "*/*").split("\0")
    assert {name for name in seen if not name.startswith("profiles")} == {*own, *later, ""}
