"""Several processes in one job."""

import psutil
import pytest
import torch
from safetensors.torch import load

from actionmill.errors import InputError
from actionmill.evaluation.scores import read_scores
from actionmill.storage.files import read_csv
from projects import coloured_video

# HDCA, whose contrastive losses need the whole batch, with batch norm frozen and no dropout.
FROZEN_NORMS = """
from torch import nn

from actionmill.models import hdca


def build(options, inputs, classes):
    small = {"spatial_width": 2, "temporal_width": 2, "blocks": [1], "dropout": 0}
    network = hdca.build(hdca.Options(**small, projection=4), inputs, classes)
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
    network.frozen_after_warmup = lambda: norms
    return network
"""


def test_two_ranks_train_and_score_as_one_process_does(project):
    coloured_video(project.root / "data/raw/my_set/blue/x_g1_c1.avi", 2, 0)
    coloured_video(project.root / "data/raw/my_set/blue/x_g2_c1.avi", 2, 1)
    (project.root / "frozen.py").write_text(FROZEN_NORMS)
    inputs = {
        "super_image": {"frames": 4, "size": 16},
        "clip": {"frames": 4, "size": 16, "seconds": 0.3},
    }
    train = {"epochs": 3, "lr": 0.1, "batch_size": 4, "precision": "fp32", "keep": "best"}
    project.set("models.frozen", {"network": "frozen.py", "inputs": inputs, "train": train})
    folder = project.root / "models/my_set_frozen/split1"

    def results():
        losses = [float(row["loss_cross_modality"]) for row in read_csv(folder / "history.csv")]
        scores = read_scores(folder / "scores.npz", "test")
        assert len(scores.labels) % 2  # an odd number of clips cannot be shared out evenly
        return load(project.weights("my_set_frozen")), losses, scores.pathways, scores.labels

    project.build("reports/my_set_frozen.json")
    alone = results()
    project.set("runtime", {"devices": 2, "device": "cpu"})
    output = project.run("snakemake", "reports/my_set_frozen.json", "--forcerun", "train", "score")
    assert "epoch" not in output
    output = (project.root / "logs/train/my_set_frozen/split1.log").read_text()
    assert output.count("2 × cpu") == output.count("epoch 3/3") == 1
    torch.testing.assert_close(results(), alone, atol=1e-5, rtol=1e-4)
    project.set("runtime.devices", 3)
    with pytest.raises(InputError, match="cannot be shared among the 3"):
        project.build("reports/my_set_frozen.json")


TERMINATES_ONCE = """
def terminate_once(layer, inputs, output, calls=[]):
    calls.append(None)
    if len(calls) == 3:
        os.kill(os.getppid(), 15)
"""


@pytest.mark.parametrize(
    ("second_rank", "said"),
    [
        ("raise InputError('Rank 1 fails.')", "Error: Rank 1 fails."),
        ("os.kill(os.getppid(), 9)", "The job train stopped."),
        ("body.register_forward_hook(terminate_once)", "paused, saved at"),
    ],
    ids=["a rank fails", "the launcher is killed", "SIGTERM"],
)
def test_no_rank_outlives_its_job(project, second_rank, said):
    project.edit("own.py", "from torch", "import os\nfrom actionmill import InputError\nfrom torch")
    project.edit("own.py", "class Options", f"{TERMINATES_ONCE}\nclass Options")
    misbehaves = f"""    if "RANK" in os.environ:
        open(f"rank{{os.getpid()}}", "w")
    if os.environ.get("RANK") == "1":
        {second_rank}
    return"""
    project.edit("own.py", "    return", misbehaves)
    project.set("models.own.train.epochs", 10_000)
    project.set("runtime", {"devices": 2, "device": "cpu"})
    assert said in project.run("snakemake", "reports/my_set_own.json", fails=True)
    ranks = [int(path.name.removeprefix("rank")) for path in project.root.glob("rank*")]
    alive = [psutil.Process(pid) for pid in ranks if psutil.pid_exists(pid)]
    assert ranks
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(alive, 5)[1])
