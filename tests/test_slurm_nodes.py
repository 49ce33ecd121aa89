"""Against two nodes, each in its own network namespace: `make verify-cluster`."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from projects import SLURM

pytestmark = pytest.mark.skipif(
    not (SLURM / "two-nodes").exists(), reason="needs `make verify-cluster`"
)

SCRIPT = Path(__file__).with_name("slurm.sh")

# While the file `slow` exists, a step takes a second.
SLOWED = """
import os, socket, time


def dawdle(*_):
    if "RANK" in os.environ:
        open(f"rank{os.environ['RANK']}-on-{socket.gethostname()}", "w")
    time.sleep(os.path.exists("slow"))
"""


def wait_for(condition, run):
    deadline = time.monotonic() + 300
    while not condition():
        assert not run.done(), run.result()
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_training_outlives_a_dead_node_and_preemption_and_gives_the_same_weights(cluster):
    cluster.edit("own.py", "class Options", f"{SLOWED}\n\nclass Options")
    cluster.edit("own.py", "    return N", "    body.register_forward_hook(dawdle)\n    return N")
    cluster.set("models.own.train.epochs", 60)
    cluster.set("runtime", {"devices": 2, "device": "cpu"})
    cluster.snakemake("reports/my_set_own.json")
    undisturbed = cluster.weights()

    cluster.set("runtime", {"devices": "2x1"})
    (cluster.root / "slow").touch()
    log = cluster.root / "logs/train/my_set_own/split1.log"
    log.unlink()
    command = ["snakemake", "--profile", "profiles/slurm", "reports/my_set_own.json", "-R", "train"]

    def has_logged(text):
        return lambda: log.exists() and text in log.read_text()

    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.run, "timeout", "600", *command)
        wait_for(has_logged("epoch 10/"), run)
        subprocess.run([SCRIPT, "crash", "2"], check=True)
        wait_for(lambda: "down" in cluster.run("sinfo"), run)
        subprocess.run([SCRIPT, "boot", "2"], check=True)
        wait_for(has_logged("resuming"), run)
        wait_for(has_logged("epoch 20/"), run)
        cluster.run("srun", "--partition=urgent", "--nodes=2", "--exclusive", "true")
        (cluster.root / "slow").unlink()
        output = run.result()

    assert "was pre-empted, and is queued again" in output
    assert (cluster.root / "rank0-on-node1").exists()
    assert (cluster.root / "rank1-on-node2").exists()
    job = re.search(r"submitted with SLURM jobid (\d+)", output)[1]
    assert re.search(
        "JobState=COMPLETED.*Restarts=2", cluster.run("scontrol", "show", "job", job), re.S
    )
    assert int(re.search(r"resuming after epoch (\d+)", log.read_text())[1]) >= 19
    assert cluster.weights() == undisturbed
