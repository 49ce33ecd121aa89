"""Against the one-node SLURM of `make slurm-start`."""

import re

import pytest

from projects import SLURM

pytestmark = pytest.mark.skipif(not SLURM.exists(), reason="needs `make slurm-start`")

# The first turn runs out of time after a step. Meanwhile somebody edits params.yaml.
INTERRUPTED = """
import os, time
from pathlib import Path

from actionmill.workflow.stages import slurm

if "SLURM_JOB_ID" in os.environ and not Path("gpus").exists():
    Path("gpus").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    Path("pause").write_text(str(slurm.time_to_pause() - time.time()))
    params = Path("params.yaml")
    params.write_text(params.read_text().replace("epochs: 15", "epochs: 1"))
    slurm.time_to_pause = lambda: 0
"""


def jobs_of(output, project):
    """What SLURM says of each job that was submitted, by rule."""
    numbers = re.findall(r"submitted with SLURM jobid (\d+)", output)
    shown = [project.run("scontrol", "show", "job", number) for number in numbers]
    return {re.search(r"Comment=rule_([a-z]+)", each)[1]: each for each in shown}


def test_job_out_of_time_goes_on_in_a_new_turn_with_the_settings_it_was_given(cluster):
    cluster.edit("own.py", "class Options", f"{INTERRUPTED}\n\nclass Options")
    output = cluster.run("snakemake", "--profile", "profiles/slurm", "reports/my_set_own.json")
    log = (cluster.root / "logs/train/my_set_own/split1.log").read_text()
    assert "resuming after epoch 0, at step 1" in log
    assert cluster.report()["splits"][0]["training"]["epochs"] == 15
    assert (cluster.root / "gpus").read_text() in ("0", "1")
    assert float((cluster.root / "pause").read_text()) == pytest.approx(720 * 60 - 300, abs=150)
    jobs = jobs_of(output, cluster)
    assert list(jobs) == ["train", "score"]
    for expected in (
        "Restarts=1",
        "NumCPUs=12",
        "MinMemoryNode=12000M",
        "TimeLimit=12:00:00",
        "gpu:1",
    ):
        assert expected in jobs["train"]


def test_dvc_submits_a_job_across_nodes_and_a_killed_one_gets_more_memory(cluster):
    dies_once = (
        'if not os.path.exists("died"):\n        open("died", "w"), os.kill(os.getpid(), 9)\n    '
    )
    cluster.edit("own.py", "body =", f"{dies_once}body =")
    cluster.edit("own.py", "from torch", "import os\nfrom torch")
    cluster.set("runtime", {"profile": "profiles/slurm", "devices": "1x2"})
    cluster.run("dvc", "repro", "main@my_set_own")
    report = cluster.report()
    assert report["top1"] == 100
    assert report["splits"][0]["training"]["hardware"].startswith("2 × cpu")
    output = max(cluster.root.glob(".snakemake/log/*")).read_text()
    for expected in "MinMemoryNode=48000M", "gpu:2":
        assert expected in jobs_of(output, cluster)["train"]
