"""A result never passes as current, or as another model's, when it is not."""

import shutil
from unittest import mock

import pytest
import torch

import actionmill
from actionmill.config.settings import FrameSettings
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import shard_holding
from actionmill.storage.shards.writer import write_shard
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import compress
from media import drifting_texture, encode_quickly
from projects import REPORTS

RETRAIN = {"train": 1, "score": 1, "report": 1}
MINI, OWN = REPORTS
VIDEO = "data/raw/my_set/green/-dash.avi"
HELPER = "from torch import nn\n\ndef activation():\n    return nn.Tanh()\n"


def use_helper(project, statement, files):
    for name, code in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(code)
    project.edit("own.py", "from torch import nn", f"from torch import nn\n{statement}")
    project.edit("own.py", "nn.Tanh()", "activation()")
    project.build(OWN)


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ("from parts import activation", {"parts/__init__.py": HELPER}),
        (
            "from parts.a import activation",
            {"parts/b.py": HELPER, "parts/a.py": "from .b import *"},
        ),
        (
            "from parts.deep.a import activation",
            {"parts/__init__.py": HELPER, "parts/deep/a.py": "from .. import activation"},
        ),
    ],
)
def test_edit_to_any_imported_file_retrains(project, statement, files):
    use_helper(project, statement, files)
    edited = next(iter(files))
    project.edit(edited, "Tanh", "Softsign")
    with pytest.raises(actionmill.InputError, match=f"needs {edited} as it was"):
        actionmill.load(project.root / "models/my_set_own")
    assert project.work_to_build(OWN) == RETRAIN
    body = actionmill.load(project.root / "models/my_set_own").network.pathways["rgb"].body
    assert isinstance(body[1], torch.nn.Softsign)


def test_two_models_whose_files_have_the_same_names_each_get_their_own(project, tmp_path):
    other = project.copy_to(tmp_path / "other")
    for each, layer in {project: "Tanh", other: "Softsign"}.items():
        use_helper(
            each, "from layers import activation", {"layers.py": HELPER.replace("Tanh", layer)}
        )
    models = [
        actionmill.load(each.root / "models/my_set_own") for each in (project, other, project)
    ]
    layers = [type(model.network.pathways["rgb"].body[1]).__name__ for model in models]
    assert layers == ["Tanh", "Softsign", "Tanh"]


def test_fine_tuned_model_follows_its_parent_in_one_run(project):
    tuned = {"base": "own", "init_from": "models/my_set_own", "train": {"epochs": 1}}
    project.set("models.tuned", tuned)
    target = "reports/my_set_tuned.json"
    project.build(target)
    before = project.weights("my_set_tuned")
    project.set("models.own.train.epochs", 3)
    assert project.snakemake(target, OWN) == dict.fromkeys(RETRAIN, 2)
    assert project.weights("my_set_tuned") != before
    assert project.work_to_build(target, OWN) == {}
    project.set("models.own.init_from", "models/my_set_tuned")
    project.set("models.tuned.init_from", "models/my_set_own")
    with pytest.raises(actionmill.InputError, match="fine-tuned from itself"):
        project.build(target)


def test_reader_follows_a_replaced_shard(tmp_path):
    shards = ShardSet(tmp_path, 1)
    for count in 3, 5:
        video = encode_quickly(tmp_path / "x.avi", drifting_texture(count))
        write_shard(shards.path(0), [("x", compress(frames_to_cache(video, FrameSettings())))])
        assert len(shard_holding("x", shards).video("x")) == count


@pytest.mark.parametrize("fusion", ["average", "fitted"])
def test_model_predicts_after_its_scoring_was_interrupted(project, fusion):
    project.set("models.own.train.seed", 1)
    project.set("models.own.fusion", fusion)
    project.set("models.own.test.clips", 2)
    with (
        mock.patch("actionmill.workflow.stages.score.write_scores", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        project.build(OWN)
    model = actionmill.load(project.root / "models/my_set_own")
    assert model.predict(project.root / VIDEO).label == "green"
    assert (model.settings.test.clips, model.calibrated) == (2, fusion == "fitted")


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("split", ["split1", "split2"])
def test_split_from_another_model_is_refused(project, split, finished):
    own = project.root / "models/my_set_own"
    shutil.copytree(project.root / "models/my_set_mini/split1", own / split, dirs_exist_ok=True)
    if not finished:
        (own / "experiment.json").unlink()
    with pytest.raises(actionmill.InputError, match="is not from this model's training"):
        actionmill.load(own / split)


def test_a_split_alone_is_a_whole_model(project, tmp_path):
    project.set("models.mini.fusion", "svm")
    project.build(MINI)
    folder = project.root / "models/my_set_mini"
    expected = actionmill.load(folder).predict(project.root / VIDEO)
    alone = shutil.move(folder / "split1", tmp_path / "alone")
    (alone / "scores.npz").unlink()
    assert actionmill.load(alone).predict(project.root / VIDEO) == expected
