"""What jobs ask of a cluster. tests/test_slurm.py submits them to one."""

import os
import time
from pathlib import Path

import pytest

from actionmill.config.settings import Runtime
from actionmill.models.catalog import Catalog
from actionmill.workflow.jobs import ScoreJob, TrainJob
from actionmill.workflow.plan import cluster
from actionmill.workflow.project import template

SHIPPED = Catalog(template() / "params.yaml")


def memory(kind, model, **runtime):
    job = [Path(), 1, SHIPPED.model(model), "", {}, None, Runtime(**runtime)]
    more = {"dataset": "", "caps": None, "parent": None} if kind is TrainJob else {}
    return cluster.memory_mb(kind(*job, **more))


def test_memory_grows_with_a_nodes_gpus_and_not_with_the_nodes():
    one, eight = (memory(TrainJob, "hdca", devices=count) for count in (1, 8))
    assert 4 * one < eight < 8 * one  # each GPU's share of the batch shrinks
    assert memory(ScoreJob, "hdca", devices="4x2") == 2 * memory(ScoreJob, "hdca")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_memory_for_scoring_follows_the_model(device):
    needs = [memory(ScoreJob, name, device=device) for name in ("hdca-tiny", "hdca", "hdca-16x64")]
    assert needs[0] < needs[1] < needs[2]


def test_only_this_runs_preempted_jobs_are_requeued(tmp_path, monkeypatch):
    project, now = tmp_path / "a project", int(time.time()) + 60
    project.mkdir()
    jobs = [f"1 {now - 600} {project}", f"2 {now} {tmp_path}", f"3 {now} {project}"]
    programs = {
        "squeue": "cat <<END\n" + "\n".join(jobs) + "\nEND",
        "scontrol": 'echo "$@" >>asked',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(project)
    cluster.requeue_preempted(submitted_after=now - 60)
    assert Path("asked").read_text() == "requeue 3\n"
