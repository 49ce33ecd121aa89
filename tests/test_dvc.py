import json
import os

import pytest

from actionmill.models.catalog import Catalog
from actionmill.workflow.plan import preparation
from actionmill.workflow.plan.session import Session
from projects import REPORTS, Project, coloured_video

RETRAIN = {"train": 1, "score": 1, "report": 1}


@pytest.fixture(scope="module")
def recorded_project(built_project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    project = built_project.copy_to(folder / "project")
    project.first_work = project.work_of("dvc", "repro")
    project.run("dvc", "remote", "add", "--default", "store", folder / "remote")
    project.commit()
    project.run("dvc", "push")
    return project


@pytest.fixture
def project(recorded_project, tmp_path):
    return recorded_project.copy_to(tmp_path / "project")


@pytest.fixture
def clone(recorded_project, tmp_path):
    recorded_project.run("git", "clone", ".", tmp_path / "clone")
    return Project(tmp_path / "clone")


def test_dvc_records_what_snakemake_built(recorded_project):
    assert recorded_project.first_work == {"page": 2}
    lock = (recorded_project.root / "dvc.lock").read_text()
    for path in ("index/my_set.csv", "frames/my_set", "tiles/my_set", "models/my_set_own"):
        assert path in lock
    assert "reports/my_set_own.html" in lock
    assert ".html" not in recorded_project.run("git", "ls-files")


def test_metrics_and_plots(project):
    shown = json.loads(project.run("dvc", "metrics", "show", "--json"))[""]["data"]
    assert shown["reports/my_set_own/metrics.json"]["data"]["top1"] == project.report()["top1"]
    figures = shown["reports/my_set_own/metrics.json"]["data"]
    assert set(figures) == {"top1", "majority_baseline", "mean_class_accuracy", "f1"}
    project.run("dvc", "plots", "show")
    page = (project.root / "dvc_plots/index.html").read_text()
    assert "my_set_mini/training.csv" in page
    assert "my_set_mini/calibration.csv" in page
    assert "red one" in page


def test_clone_has_nothing_to_redo_and_trains_without_the_videos(clone):
    clone.set("models.own.train.lr", 0.05)  # before the pull, so that file times cannot tell
    clone.run("dvc", "pull")
    assert clone.work_of("dvc", "repro") == RETRAIN | {"page": 1}
    assert clone.report()["settings"]["train"]["lr"] == 0.05
    assert not (clone.root / "data/raw").exists()
    assert not (clone.root / "models/replaced").exists()
    assert clone.pending() == {}


@pytest.mark.parametrize("links", ["copy", "hardlink", "symlink"])
def test_old_revision_checks_out_intact_with_nothing_to_redo(project, links):
    project.run("dvc", "config", "--local", "cache.type", links)
    project.run("dvc", "checkout", "--relink")
    before = project.weights()
    project.set("models.own.train.epochs", 3)
    assert project.work_to_build("reports/my_set_own.html") == RETRAIN | {"page": 1}
    assert project.work_of("dvc", "repro", "main@my_set_own") == {}
    assert project.weights() != before
    project.commit()
    project.run("git", "checkout", "HEAD~")
    project.run("dvc", "checkout")
    assert project.weights() == before
    assert project.pending() == {}


def test_experiment_in_a_copy_sees_the_projects_videos(project):
    """`--temp` makes the same copy as `--queue`."""
    coloured_video(project.root / "data/raw/my_set/green/new.avi", 1, 9)
    project.set("experiments.main", ["my_set_own"])
    setting = "models.own.train.epochs=2"
    project.run("dvc", "exp", "run", "-n", "short", "--queue", "-S", setting)
    project.run("dvc", "exp", "run", "--run-all")
    project.run("dvc", "exp", "apply", "short")
    assert project.report()["splits"][0]["training"]["epochs"] == 2
    assert project.report()["videos"]["used"] == 11
    assert len(list(project.root.glob("data/raw/my_set/*/*"))) == 11
    assert project.pending(REPORTS[1]) == {}


def test_checkout_and_first_pull_work_while_the_demo_is_unbuilt(built_project, tmp_path):
    Project(tmp_path).run("actionmill", "init", "new")
    Project(tmp_path / "new").run("dvc", "checkout")
    project = built_project.copy_to(tmp_path / "project")
    new = Catalog(tmp_path / "new/params.yaml").params
    project.set("experiments", {"demo": ["demo_own"], "main": []})
    project.set("datasets", list(new.datasets))
    project.run("actionmill", "record", "my_set_own")
    project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    project.commit()
    project.run("dvc", "push")
    project.run("git", "clone", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.weights() == project.weights()


def test_record_versions_what_was_built_outside_the_list(built_project, tmp_path):
    project = built_project.copy_to(tmp_path / "project")
    project.set("experiments.main", [])
    project.set("datasets", [])
    assert project.work_of("actionmill", "record", REPORTS[1]) == {"page": 1}
    lock = (project.root / "dvc.lock").read_text()
    assert "models/my_set_own" in lock
    assert "data/frames/my_set" in lock
    assert "models/my_set_mini" not in lock


def test_recorded_shards_are_links_and_an_idle_run_leaves_them_alone(built_project, tmp_path):
    project = built_project.copy_to(tmp_path / "project")
    project.run("dvc", "config", "cache.type", "hardlink")  # the default prefers reflinks
    with (project.root / ".dvcignore").open("a") as ignored:
        ignored.write("/data/tiles/my_set/*/*.h5\n")
    project.set("studies.one", ["my_set_own"])
    project.set("experiments.main", [])
    project.run("actionmill", "record", "one")
    assert "reports/studies" in (project.root / "dvc.lock").read_text()
    assert "models/my_set_own" in (project.root / "dvc.lock").read_text()
    assert [page.name for page in project.root.glob("reports/**/*.html")] == ["one.html"]
    frames, tiles = (
        next(project.root.glob(f"data/{each}/*/*/*.h5")) for each in ("frames", "tiles")
    )
    before = frames.stat()
    assert (before.st_nlink, tiles.stat().st_nlink) == (2, 1)
    assert project.work_of("dvc", "repro", "shards@my_set") == {}
    assert frames.stat().st_ctime_ns == before.st_ctime_ns


def test_large_recording_is_announced(built_project, monkeypatch, capsys):
    monkeypatch.chdir(built_project.root)
    monkeypatch.setattr(os, "environ", os.environ | {"DVC_ROOT": "."})
    monkeypatch.setattr(preparation, "_BYTES_WORTH_SAYING", 1)
    Session(set, 1).data_targets("my_set")
    assert "add /data/*/my_set/*/*.h5 to .dvcignore" in capsys.readouterr().err
