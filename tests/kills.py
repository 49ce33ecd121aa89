"""Kills a run at random moments and checks what the same command then makes of it.

`python tests/kills.py FOLDER 30` shows each of 30 kills.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from projects import ENVIRONMENT, Project

TARGET = "reports/my_set_own.json"
COMMAND = ["snakemake", "--cores", "2", TARGET]
STAGES = ["manifest", "frames", "flow", "index", "train", "score", "report"]

NETWORK = """
from torch import nn

from actionmill.models.network import Network, Pathway
from actionmill.training import checkpoints

checkpoints.LEAST_SECONDS_APART = checkpoints._WORK_PER_SAVE = 0  # a save after every step


def build(options, inputs, classes):
    body = nn.Sequential(nn.Conv3d(4, 8, 1), nn.BatchNorm3d(8), nn.ReLU())
    return Network(flow=Pathway(reads="flow", body=body, width=8, classes=classes, dropout=0.3))
"""


def prepare(project):
    (project.root / "own.py").write_text(NETWORK)
    project.set("models.own.inputs", {"flow": {"frames": 2, "size": 16, "method": "farneback"}})
    project.set("models.own.train.epochs", 60)


def results(project):
    """Everything that a run makes, but for its timings."""
    patterns = "data/*/my_set/*/*.h5", "data/index/*.csv", "models/my_set_own/*/*.[sn][ap][fz]*"
    files = [path for pattern in patterns for path in project.root.glob(pattern)]
    files.append(project.root / "reports/my_set_own/predictions.csv")
    return {path.relative_to(project.root): path.read_bytes() for path in files}


def kill_in(project, stage, delay, once=None):
    """Kills the whole run `delay` seconds after a job of `stage` starts; False if none does."""
    shutil.rmtree(project.root / "logs", ignore_errors=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    run = subprocess.Popen(
        COMMAND, cwd=project.root, env=ENVIRONMENT, start_new_session=True, **quiet
    )
    while run.poll() is None and not any(project.root.glob(once or f"logs/{stage}/**/*.log")):
        time.sleep(0.01)
    time.sleep(delay)
    if alive := run.poll() is None:
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        project.run("snakemake", "--unlock")
    return alive


def leftovers(project):
    patterns = "**/*.partial", ".work/checkpoints/*/*/*", ".work/jobs-*"
    return [path for pattern in patterns for path in project.root.glob(pattern)]


def main(folder, wanted):
    fresh, rng, done = Project.create(folder / "fresh"), random.Random(0), 0
    prepare(fresh)
    undisturbed = fresh.copy_to(folder / "undisturbed")
    undisturbed.run(*COMMAND)
    while done < wanted:
        project = fresh.copy_to(folder / f"killed-{done}")
        for stage in sorted([*STAGES, "flow", "train", "train"], key=STAGES.index):
            in_steps = stage == "train" and rng.random() < 0.7  # else it would mostly be importing
            delay = rng.uniform(0, 0.5 if in_steps else {"train": 4, "score": 4}.get(stage, 0.6))
            once = "logs/train/**/*.log" if not in_steps else ".work/checkpoints/*/*/*.partial"
            if done < wanted and kill_in(
                project, stage, delay, once=once if stage == "train" else None
            ):
                done += 1
                print(f"kill {done}: {delay:.2f} s into {stage}{' steps' * in_steps}", flush=True)
        project.run(*COMMAND)
        assert results(project) == results(undisturbed)
        assert (project.pending(TARGET), leftovers(project)) == ({}, [])
        print("finished with the same shards, index, weights, scores and predictions", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
