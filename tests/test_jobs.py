"""What a job does when things change between planning and running."""

import os
from pathlib import Path

import pytest

from actionmill.errors import InputError
from actionmill.storage.files import read_json, write_json
from actionmill.workflow.plan.session import Session
from actionmill.workflow.stages.__main__ import run_job
from projects import REPORTS, coloured_video

RUN = Path("models/my_set_own/split1")


@pytest.fixture
def plan(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ACTIONMILL_TICKETS", "")
    sessions = []

    def planned(*forced):
        sessions.append(Session(lambda: forced, cores=1))
        sessions[-1].needs(REPORTS[1], {"experiment": "my_set_own"})

    return planned


def test_job_runs_the_settings_that_it_was_planned_with(project, plan):
    project.set("models.own.train.epochs", 2)
    plan()
    project.set("models.own.train.epochs", 3)
    run_job("train", RUN / "model.json", cores=1)
    assert read_json(RUN / "model.json")["training"]["epochs"] == 2


def test_job_stops_if_its_code_changed(project, plan):
    plan("train")
    project.edit("own.py", "Tanh", "ReLU")
    with pytest.raises(
        InputError, match=r"own\.py, or a file that it imports, changed after this job was planned"
    ):
        run_job("train", RUN / "model.json", cores=1)


def test_job_stops_if_a_video_changed(project, plan):
    plan("frames")
    for video in project.root.glob("data/raw/my_set/*/*"):
        coloured_video(video, 2, 0)
    stamp = max(Path("data/frames").rglob("*.h5"), key=os.path.getsize).with_suffix(".stamp")
    with pytest.raises(InputError, match="changed or vanished during the run"):
        run_job("frames", stamp, cores=1)


def test_model_is_not_scored_on_clips_that_it_was_trained_on(project, plan):
    plan("score")
    card = read_json(RUN / "model.json")
    card["trained_on"] = read_json(Path("data/index/my_set/about.json"))["sha256"]
    write_json(RUN / "model.json", card)
    with pytest.raises(InputError, match="was trained on 2 test clips"):
        run_job("score", RUN / "scores.stamp", cores=1)
