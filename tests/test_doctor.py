import re
import subprocess
import sys

import pytest
import torch

from actionmill.doctor import device, examination, machine, subjects
from actionmill.errors import InputError
from actionmill.models import strided_depthwise
from actionmill.runtime import devices

PARAMS = """
runtime: {device: cpu}
models:
  small:
    base: dualstream
    inputs: {stills: null, flow: {size: 32, frames: 1}}
"""
BARE = """
import sys

absent = "av cv2 ffmpeg joblib pandas psutil pydantic rich ruamel safetensors scipy timm typer yaml"
sys.modules.update(dict.fromkeys(absent.split()))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text(PARAMS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(examination, "_of_the_device", examination._call)  # spares the imports
    monkeypatch.setattr(device, "_SECONDS_TO_TIME", 0.1)
    monkeypatch.setattr(machine, "_LEAST_FREE_BYTES", 1)
    return tmp_path


def test_a_sound_machine_has_nothing_to_change(project, capsys):
    assert examination.examine(["small"]) == 0
    *lines, _, last = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 8
    assert re.search(r"small, speed: [\d.]+ clips a second .* peak [\d.]+ GB", lines[-1])
    assert last == "Nothing to change."
    assert [each.name for each in project.iterdir()] == ["params.yaml"]


def test_it_ends_with_what_to_change(project, monkeypatch, capsys):
    (project / "params.yaml").write_text(PARAMS.replace("device: cpu", "workers: 100000"))
    monkeypatch.setattr(machine, "_LEAST_FREE_BYTES", 1e18)
    monkeypatch.setattr(examination, "MODELS", ())
    assert examination.examine([]) == 1
    disk, shared = capsys.readouterr().out.split("What to change:\n")[1].splitlines()
    assert "larger disk" in disk
    assert "--shm-size" in shared


def test_a_wrong_gradient_in_one_kind_of_layer_is_found(project, monkeypatch):
    right = strided_depthwise._Convolution.backward

    def mirrored(ctx, slope):
        return right(ctx, slope.flip(-1))

    monkeypatch.setattr(devices, "has_fast_bf16", lambda kind: True)
    monkeypatch.setattr(strided_depthwise._Convolution, "backward", staticmethod(mirrored))
    assert "precision to fp32" in device.check_gradients("small").remedy


def test_a_mistyped_model_stops_it_at_once(project):
    with pytest.raises(InputError, match="Did you mean 'hdca'"):
        examination.examine(["hcda"])


@pytest.mark.parametrize("name", subjects.BARE_RECIPES)
def test_bare_recipes_are_the_shipped_ones(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, bare = machine.project_catalog().model(name), subjects.BARE_RECIPES[name]
    assert (bare["network"], bare["options"]) == (model.network, model.options)
    assert bare["shapes"] == {key: each.shape for key, each in model.inputs.declared().items()}
    assert bare["train"].items() <= dict(model.train).items()


def test_with_torch_alone_it_trains_two_networks_and_skips_the_rest(tmp_path):
    shrunk = """
from actionmill.doctor import device, examination, subjects

examination._of_the_device, device._SECONDS_TO_TIME = examination._call, 0.1
hdca, htb = subjects.BARE_RECIPES.values()
hdca["options"] |= {"spatial_width": 4, "temporal_width": 2, "blocks": [1]}
htb["options"] |= {"width": 4, "blocks": [1]}
hdca["shapes"] = {"super_image": (3, 112, 112), "clip": (3, 4, 56, 56)}
htb["shapes"] = {"clip": (3, 2, 112, 112)}
import actionmill.doctor.__main__
examination.examine([])
"""
    command = [sys.executable, "-c", BARE + shrunk]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    statuses = {title: status for status, title in re.findall(r"^(\w+) +(.+?):", done.stdout, re.M)}
    for title in "device", "hdca, gradients", "hdca, speed", "htb-resnest, gradients":
        assert statuses[title] == "ok", done.stdout + done.stderr
    assert statuses["decoder"] == statuses["dualstream, speed"] == "skipped"
    assert f"torch {torch.__version__}" in done.stdout
