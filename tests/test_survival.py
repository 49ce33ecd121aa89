"""Kills, full disks and damage end in the right result or in a clear error."""

import errno
import os
import random
import shutil
from pathlib import Path

import pytest

import actionmill
import kills
from actionmill.errors import InputError, explanation_of
from actionmill.workflow.plan import housekeeping
from actionmill.workflow.stages import train
from projects import REPORTS


def test_kills_at_random_moments_change_nothing_in_the_result(project, tmp_path):
    kills.prepare(project)
    undisturbed = project.copy_to(tmp_path / "undisturbed")
    undisturbed.run(*kills.COMMAND)
    rng, checkpoint = random.Random(0), ".work/checkpoints/*/*/*.pt"
    assert kills.kill_in(project, "flow", rng.uniform(0, 0.5))
    assert kills.kill_in(project, "train", rng.uniform(0, 0.1), once=checkpoint)
    project.set("runtime.workers", 1)
    assert not (project.root / kills.TARGET).exists()
    assert "resuming after epoch" in project.run(*kills.COMMAND)
    assert kills.results(project) == kills.results(undisturbed)
    assert kills.leftovers(project) == []


def test_sigterm_saves_first(project):
    signals_all = (
        "body.register_forward_hook(lambda *_: None if Path('told').exists() or not "
        "multiprocessing.active_children() else Path('told').touch() or os.killpg(0, 15))"
    )
    project.edit("own.py", "    return", f"    {signals_all}\n    return")
    project.edit(
        "own.py", "from torch", "import multiprocessing, os\nfrom pathlib import Path\nfrom torch"
    )
    project.set("runtime.workers", 1)
    output = project.run("snakemake", REPORTS[1], fails=True)
    assert "paused, saved at step 1 of 30" in output
    assert len(list(project.root.glob(".work/checkpoints/*/*/*.pt"))) == 1


def test_shard_that_changes_under_a_job_gives_no_report_and_is_rebuilt(project, monkeypatch):
    shard = next(project.root.glob("data/frames/*/*/0001.h5"))
    whole, whole_model, keep_aside = shard.read_bytes(), project.weights(), train.keep_aside

    def damaging(folder):
        shard.write_bytes(whole[:-4] + b"oops")
        keep_aside(folder)

    project.set("models.own.train.epochs", 2)
    with monkeypatch.context() as patched:
        patched.setattr(train, "keep_aside", damaging)
        with pytest.raises(InputError, match=r"0001\.h5 was changed or removed"):
            project.build(REPORTS[1])
    assert not (project.root / REPORTS[1]).exists()
    with pytest.raises(InputError, match="no trained model"):
        actionmill.load(project.root / "models/my_set_own")
    assert whole_model in [p.read_bytes() for p in project.root.glob("models/replaced/*/*/model.*")]
    assert project.pending(REPORTS[1]) == dict.fromkeys(
        ["frames", "index", "train", "score", "report"], 1
    )


def test_last_good_model_still_predicts_after_a_failed_retraining(project):
    project.set("models.own.train.lr", 1e38)
    with pytest.raises(InputError, match="diverged"):
        project.build(REPORTS[1])
    video = project.root / "data/raw/my_set/green/-dash.avi"
    assert actionmill.load(project.root / "models/my_set_own").predict(video).label == "green"


def test_running_out_of_memory(project):
    project.edit("own.py", "    return", "    nn.Linear(2**28, 2**28)\n    return")
    assert "Error: Out of memory. In params.yaml" in project.run(
        "snakemake", REPORTS[1], fails=True
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("written", [".h5", ".pt", ".safetensors", ".npz"])
def test_full_disk(project, monkeypatch, written):
    with_name = Path.with_name

    def on_a_full_disk(path, name):
        sibling = with_name(path, name)
        if name.endswith(".partial") and path.suffix == written:
            sibling.symlink_to("/dev/full")
        return sibling

    before = project.weights()
    project.set("frames.max_fps", 20)
    with monkeypatch.context() as patched:
        patched.setattr(Path, "with_name", on_a_full_disk)
        patched.setattr("actionmill.training.checkpoints.LEAST_SECONDS_APART", 0)
        with pytest.raises((OSError, RuntimeError)) as failure:
            project.build(REPORTS[1])
    assert explanation_of(failure.value).startswith("The disk is full")
    assert not (project.root / REPORTS[1]).exists()
    assert before in [path.read_bytes() for path in project.root.glob("models/**/*.safetensors")]
    assert project.build(REPORTS[1])["top1"] == 100


def test_other_system_errors_are_shown_as_they_are():
    assert "denied: 'x'" in explanation_of(OSError(errno.EACCES, "Permission denied", "x"))
    assert explanation_of(KeyError("a fault of ours")) is None


def test_abandoned_caches_are_pruned_but_not_the_recent_ones_nor_without_the_videos(project):
    def cached_rates():
        return sorted(path.name[6:] for path in project.root.glob("data/frames/my_set/*"))

    project.set("models.own.train.epochs", 1)
    for rate in 21, 22, 23:
        project.set("frames.max_fps", rate)
        project.build(REPORTS[1])
    assert cached_rates() == ["21fps", "22fps", "23fps"]
    frames = project.root / "data/frames/my_set"
    shutil.copytree(frames / "256px-21fps", frames / "256px-20fps")
    shutil.rmtree(project.root / "data/raw")
    project.build(REPORTS[0])
    assert len(cached_rates()) == 4


def test_a_run_keeps_one_checkpoint_of_other_settings(tmp_path):
    for name in "old.pt", "newer.pt", "newer.pt.7.partial", "own.pt":
        (tmp_path / name).touch()
    os.utime(tmp_path / "old.pt", (1, 1))
    housekeeping.prune_checkpoints(tmp_path / "own.pt")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["newer.pt", "own.pt"]
