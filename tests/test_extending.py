"""A new model or kind of input is one new file, registered in one place."""

import shutil
import sys
from pathlib import Path

import pytest

import actionmill
import projects

MODEL = """
from actionmill.models.options import NetworkOptions


class Options(NetworkOptions):
    width: int = 4


def build(options, inputs, classes):
    from torch import nn

    from actionmill.models.network import Network, Pathway

    body = nn.Sequential(nn.Conv3d(3, options.width, 1), nn.Tanh())
    return Network(rgb=Pathway(reads="ends", body=body, width=options.width, classes=classes))
"""

KIND_OF_INPUT = """
import numpy as np

from actionmill.inputs.base import Input


class EndsInput(Input):
    frames: int = 2

    stage = "ends"

    @property
    def cache(self):
        return "first-last"

    def derive(self, video):
        from actionmill.video.packets import compress
        from actionmill.video.timing import TimedFrame

        ends = video.frames_at(np.array([0, len(video.times) - 1]))
        return compress(TimedFrame(*each) for each in enumerate(ends))

    def _training_frames(self, video, rng):
        return np.arange(2)

    def _test_windows(self, video, clips):
        return [np.arange(2)]
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of actionmill, which the commands of a test then use."""
    checkout, copy = Path(actionmill.__file__).parents[2], tmp_path / "checkout"
    for folder in "pipeline", "workflow":
        shutil.copytree(checkout / folder, copy / folder)
    monkeypatch.setitem(projects.ENVIRONMENT, "PYTHONPATH", str(copy / "pipeline"))
    return projects.Project(copy / "pipeline/actionmill")


def test_new_model_on_a_new_kind_of_input_trains_and_predicts(project, package):
    (package.root / "models/colour.py").write_text(MODEL)
    package.edit("models/registry.py", "BUILT_IN = [\n", 'BUILT_IN = [\n    "colour",\n')
    (package.root / "inputs/ends.py").write_text(KIND_OF_INPUT)
    package.edit(
        "inputs/kinds.py", "\nclass ", "from actionmill.inputs.ends import EndsInput\nclass "
    )
    package.edit("inputs/kinds.py", "    clip: ", "    ends: EndsInput | None = None\n    clip: ")
    training = {"epochs": 15, "lr": 0.1, "batch_size": 4, "optimizer": "adamw"}
    project.set(
        "models.new", {"network": "colour", "inputs": {"ends": {"size": 16}}, "train": training}
    )

    work = project.snakemake("reports/my_set_new.html", "reports/my_set_own.json")
    assert work.keys() == {"ends", "train", "score", "report", "page"}
    assert work["train"] == 1  # the model that was there stays current
    assert project.report("my_set_new")["top1"] == 100
    command = [sys.executable, "-m", "actionmill", "predict", "models/my_set_new", "--top", "1"]
    assert project.run(*command, "data/raw/my_set/green/-dash.avi").endswith(" green\n")


BACKBONES = {
    "frozen": "nn.Sequential(nn.Conv3d(3, 8, 1), nn.Tanh()).requires_grad_(False), width=8",
    "frozen pathway": "nn.Sequential(nn.Conv3d(3, 8, 1), nn.Tanh()), width=8, frozen=True",
    "video": "nn.Sequential(*list(video.r3d_18().children())[:2]), width=64",
}


@pytest.mark.parametrize("backbone", BACKBONES)
def test_network_with_a_frozen_or_a_video_backbone_trains(project, backbone):
    project.edit("own.py", "body=body, width=options.width", f"body={BACKBONES[backbone]}")
    project.edit("own.py", "import nn", "import nn\nfrom torchvision.models import video")
    project.set("models.own.train.lr", 0.02)
    assert project.build("reports/my_set_own.json")["top1"] == 100


def test_options_may_use_anything_and_a_broken_file_is_named(project):
    project.edit("own.py", "width: int = 8", "width: int = nn.Linear(1, 8).out_features")
    assert project.build("reports/my_set_own.json")["settings"]["options"] == {"width": 8}
    project.edit("own.py", "nn.Linear(1, 8)", "nn.Linaer(1, 8)")
    with pytest.raises(actionmill.InputError, match=r"own\.py, line 9: AttributeError"):
        project.build("reports/my_set_own.json")
