"""A small project, driven through the commands that users type."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from ruamel.yaml import YAML

from actionmill.workflow.plan.pages import wildcards_of
from actionmill.workflow.plan.session import Session
from actionmill.workflow.stages import __main__ as jobs
from media import drifting_texture, encode_quickly

REPORTS = ["reports/my_set_mini.json", "reports/my_set_own.json"]

SLURM = Path("/var/tmp/actionmill-slurm")  # where tests/slurm.sh keeps its cluster

PARAMS = """
experiments: {demo: [], main: [my_set_mini, my_set_own]}
datasets: [my_set]
models:
  mini:
    base: hdca
    inputs: {super_image: {frames: 4, size: 16}, clip: {frames: 4, size: 16, seconds: 0.3}}
    options: {spatial_width: 2, temporal_width: 2, blocks: [1]}
    train: {epochs: 2, lr: 1e-2, batch_size: 4}
    test: {clips: 2}
  own:
    network: own.py
    inputs: {clip: {frames: 2, size: 16, seconds: 0.1}}
    train: {epochs: 15, lr: 0.1, batch_size: 4, optimizer: adamw}
"""

OWN_NETWORK = """
from torch import nn

from actionmill.models.network import Network, Pathway
from actionmill.settings import NetworkOptions


class Options(NetworkOptions):
    width: int = 8


def build(options, inputs, classes):
    body = nn.Sequential(nn.Conv3d(3, options.width, 1), nn.Tanh())  # colour alone
    return Network(rgb=Pathway(reads="clip", body=body, width=options.width, classes=classes))
"""

AWKWARD_NAMES = ["#1_a(b)_[c]!", "it's a&b;c", "v1.2{x}", "-dash", "$(touch hacked)"]

ENVIRONMENT = {
    **os.environ,
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "DVC_NO_ANALYTICS": "1",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def coloured_video(path, channel, seed):
    """Each seed has its own shade, so that no two pass for one scene."""
    shade = np.roll([150 + 20 * (seed % 3), 55 * (seed % 3), 50 * (seed // 3 % 3)], channel)
    frames = drifting_texture(8, (32, 24), seed) // 16 + shade.astype(np.uint8)
    return encode_quickly(path, frames)


class Project:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root):
        subprocess.run(["actionmill", "init", root], env=ENVIRONMENT, check=True)
        (root / "params.yaml").write_text(PARAMS)
        (root / "own.py").write_text(OWN_NETWORK)
        for channel, label in enumerate(["red one", "green"]):
            for seed, name in enumerate(AWKWARD_NAMES):
                coloured_video(root / f"data/raw/my_set/{label}/{name}.avi", channel, seed)
        return cls(root)

    def copy_to(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Project(root)

    def run(self, *command, fails=False):
        """The command's output. One that fails must do so without a traceback."""
        done = subprocess.run(
            command,
            cwd=self.root,
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        assert bool(done.returncode) == fails, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def work_of(self, *command):
        """How many jobs of each rule did real work, as their logs tell."""
        shutil.rmtree(self.root / "logs", ignore_errors=True)
        self.run(*command)
        logs = (self.root / "logs").rglob("*.log")
        worked = [log for log in logs if "is current" not in log.read_text()]
        return Counter(log.relative_to(self.root / "logs").parts[0] for log in worked)

    def snakemake(self, *arguments):
        return self.work_of("snakemake", "--cores", "32", *(arguments or REPORTS))

    def build(self, target):
        """Runs a report's or a study's stale jobs in this process, which spares their imports."""

        def work(task):
            if not task.is_current and task not in done:
                done.add(task)
                for each in task.inputs:
                    work(each)
                jobs.run_job(task.job.stage, task.target, cores=1)

        done = set()
        with chdir(self.root), mock.patch.dict(os.environ):
            session = Session(set, cores=1)
            wildcards = wildcards_of(target)
            session.needs(target, wildcards)
            session.before_jobs(on_cluster=False)
            work(session.task(target, wildcards))
            session.after_success()
        return json.loads((self.root / target).with_suffix(".json").read_text())

    def work_to_build(self, *targets):
        """As `snakemake`, in this process."""
        worked, work = Counter(), jobs._work
        with mock.patch.object(
            jobs, "_work", lambda each, cores: worked.update([each.job.stage]) or work(each, cores)
        ):
            for target in targets or REPORTS:
                self.build(target)
        return worked

    def pending(self, *targets):
        """The jobs of a dry run, by rule."""
        output = self.run("snakemake", "--dry-run", *(targets or REPORTS))
        return Counter(re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):", output, re.MULTILINE))

    def set(self, key, value):
        yaml, (*parents, last) = YAML(), key.split(".")
        tree = params = yaml.load(self.root / "params.yaml")
        for parent in parents:
            tree = tree.setdefault(parent, {})
        tree[last] = value
        yaml.dump(params, self.root / "params.yaml")

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))

    def report(self, experiment="my_set_own"):
        return json.loads((self.root / f"reports/{experiment}.json").read_text())

    def weights(self, experiment="my_set_own"):
        return (self.root / f"models/{experiment}/split1/model.safetensors").read_bytes()

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", "Record")
