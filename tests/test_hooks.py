"""The examples of the guide on changing the training, run as they are written."""

import re

import mlflow
import pytest
import torch
from safetensors.torch import load_file
from transformers import VideoMAEConfig, VideoMAEModel

from actionmill.runtime.tracking import tracked_run
from actionmill.storage.files import read_csv
from actionmill.workflow.project import template

GUIDE = (template() / "docs/guides/change-the-training.md").read_text()
FILES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", GUIDE, re.DOTALL))


def train(project, file, **options):
    (project.root / file).write_text(FILES[file])
    training = {
        "epochs": 12,
        "lr": 0.02,
        "batch_size": 4,
        "optimizer": "adamw",
        "precision": "fp32",
    }
    inputs, test = {"clip": {"frames": 4, "size": 16, "seconds": 0.2}}, {"clips": 1, "enlarge": 1}
    project.set(
        "models.hook",
        {"network": file, "options": options, "inputs": inputs, "train": training, "test": test},
    )
    return project.build("reports/my_set_hook.json")


def test_own_loss_with_class_weights_is_tracked_in_mlflow(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    project.set("runtime.tracking", "mlflow")
    classes = project.report("my_set_own")["classes"]
    report = train(project, "focal.py", class_weights=[1] + [0] * (len(classes) - 1))
    predictions = read_csv(project.root / "reports/my_set_hook/predictions.csv")
    assert {row["predicted"] for row in predictions if row["label"] == classes[0]} == {classes[0]}
    assert report["top1"] < 100  # the other classes count for nothing

    client = mlflow.MlflowClient((project.root / "logs/mlruns").as_uri())
    runs = client.search_runs([client.get_experiment_by_name(project.root.name).experiment_id])
    scored, trained = sorted(runs, key=lambda run: run.info.run_name)
    assert (scored.data.metrics["top1"], scored.data.params["train.lr"]) == (report["top1"], "0.02")
    assert len(client.get_metric_history(trained.info.run_id, "loss")) == 12


def test_only_the_last_block_of_a_hugging_face_encoder_is_tuned(project):
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }
    torch.manual_seed(0)
    encoder = VideoMAEModel(VideoMAEConfig(image_size=16, patch_size=8, num_frames=4, **sizes))
    encoder.save_pretrained(project.root / "small")
    assert train(project, "tuned.py", checkpoint="small", tuned_blocks=1)["top1"] == 100
    tuned = load_file(project.root / "models/my_set_hook/split1/model.safetensors")
    changed = [
        name
        for name, before in encoder.state_dict().items()
        if not before.equal(tuned[f"pathways.rgb.body.0.model.{name}"])
    ]
    assert {".".join(name.split(".")[:3]) for name in changed} == {"encoder.layer.1"}


def test_weights_and_biases_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    (tmp_path / "logs").mkdir()
    with tracked_run("wandb", "mine_auto", {"train": {"seed": 7}}) as log_figures:
        log_figures({"top1": 61.25}, 1)
    pytest.importorskip("wandb").teardown()
    (stored,) = tmp_path.glob("logs/wandb/offline-run-*/*.wandb")
    assert all(text in stored.read_bytes() for text in (b"mine_auto", b"train.seed", b"61.25"))
