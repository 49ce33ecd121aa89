"""`auto` in the graph, and `actionmill train`, with a tiny encoder that has random weights."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import timm
import torch
from packaging.requirements import Requirement
from selenium.webdriver.support.wait import WebDriverWait

import actionmill
from actionmill.datasets.labels.reading import read_labels
from actionmill.datasets.scan import scan
from actionmill.errors import InputError
from actionmill.inference.export.writer import export
from actionmill.models.catalog import Catalog
from actionmill.models.encoders.base import Encoder
from actionmill.storage.files import read_csv
from actionmill.storage.model_folder import find_run
from actionmill.workflow.project import template
from browser import Browser
from media import encode_quickly
from projects import Project, coloured_video

REPORT = "reports/my_set_auto.json"
COLOURS = ["red", "green", "blue"]
SHIPPED = Catalog(template() / "params.yaml").model("auto").inputs.encoders()
TINY = {**dict.fromkeys(SHIPPED), "tiny": {"encoder": "timm", "weights": "./tiny"}}


def save_tiny_encoder(folder, seed=0):
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)


def write_videos(folder):
    for channel, label in enumerate(COLOURS):
        for seed in range(6):
            coloured_video(folder / label / f"{label}_g{seed}_c1.avi", channel, seed)
    return folder


def write_table(videos, file, change=lambda name, label: label):
    names = sorted(path.relative_to(videos).as_posix() for path in videos.glob("*/*.avi"))
    rows = [f"{name},{change(name, name.split('/')[0])},{name[-9:-7]}" for name in names]
    file.write_text("\n".join(["video,label,group", *rows]))


@pytest.fixture(scope="module")
def built(built_project, tmp_path_factory):
    project = built_project.copy_to(tmp_path_factory.mktemp("auto") / "project")
    for folder in "data", "models", "reports":
        shutil.rmtree(project.root / folder)
    write_videos(project.root / "data/raw/my_set")
    save_tiny_encoder(project.root / "tiny")
    project.set("models.auto.inputs.features", TINY)
    project.build(REPORT)
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy_to(tmp_path / "a project")


@pytest.fixture
def videos(project):
    return project.root / "data/raw/my_set"


def clips_encoded_by(build):
    with mock.patch.object(Encoder, "encode", autospec=True, side_effect=Encoder.encode) as encode:
        build()
    return encode.call_count


def test_a_small_dataset_is_cross_validated_and_the_model_is_trained_on_all_of_it(project):
    report = project.report("my_set_auto")
    assert (report["protocol"], report["cross_validated"]) == ("group-kfold", True)
    assert (report["top1"], report["partial"]) == (100, False)
    assert report["majority_baseline"] == pytest.approx(100 / 3)
    tested = read_csv(project.root / "reports/my_set_auto/predictions.csv")
    assert len({row["video"] for row in tested}) == len(tested) == 18
    for split in report["splits"]:
        seen = actionmill.load(project.root / "models/my_set_auto", split["split"]).card.trained_on
        own = {row["video"] for row in tested if row["split"] == str(split["split"])}
        assert (len(seen) + len(own), own & seen.keys()) == (18, set())
    assert len(actionmill.load(project.root / "models/my_set_auto").card.trained_on) == 18


def test_prediction_equals_the_evaluation_and_a_strange_clip_is_unknown(project, videos):
    row = read_csv(project.root / "reports/my_set_auto/predictions.csv")[0]
    model = actionmill.load(project.root / "models/my_set_auto", int(row["split"]))
    prediction = model.predict(videos / row["video"])
    assert prediction.top(1) == [(row["predicted"], pytest.approx(float(row["probability"]), 1e-3))]
    noise = np.random.default_rng(0).integers(0, 2, (8, 24, 32, 1), np.uint8).repeat(3, 3) * 255
    strange = encode_quickly(project.root / "strange.avi", noise)
    assert model.predict(strange).label == next(model.timeline(strange)).label == "unknown"
    known = videos / "red/red_g1_c1.avi"
    printed = project.run("actionmill", "predict", "models/my_set_auto", strange, known, "--json")
    entries = json.loads(printed[printed.index("[") :])
    assert [entry["label"] for entry in entries] == ["unknown", "red"]
    near, far = (model.embed(videos / f"{c}/{c}_g1_c1.avi") for c in ("red", "blue"))
    other = model.embed(videos / "red/red_g4_c1.avi")
    assert np.linalg.norm(other - near) < np.linalg.norm(other - far)


def test_no_clip_is_encoded_twice(project, videos):
    def encoded(target=REPORT):
        return clips_encoded_by(lambda: project.build(target))

    assert encoded("reports/my_set_auto+by-source+seed1.json") == 0
    for seed in range(4):  # to another class, and with that mostly to another shard
        (videos / f"red/red_g{seed}_c1.avi").rename(videos / f"blue/moved_g{seed}_c1.avi")
    coloured_video(videos / "red/red_g7_c1.avi", 0, 7)
    assert encoded() == 1
    write_table(videos, videos / "labels.csv", lambda name, label: label.upper() + "s")
    assert encoded() == 0
    assert project.report("my_set_auto")["classes"] == ["BLUEs", "GREENs", "REDs"]
    save_tiny_encoder(project.root / "tiny", seed=1)
    with pytest.raises(InputError, match=r"needs \./tiny as it was in training"):
        actionmill.load(project.root / "models/my_set_auto")
    assert encoded() == 19


def test_damaged_features_are_encoded_again(project):
    shard = max(project.root.glob("data/features/my_set/*/*.h5"), key=lambda p: p.stat().st_size)
    whole = shard.read_bytes()
    with h5py.File(shard) as file:
        rows, start = len(file["footage"]), file["poolings/mean"].id.get_chunk_info(0).byte_offset
    shard.write_bytes(whole[:start] + b"oops" + whole[start + 4 :])
    assert clips_encoded_by(lambda: project.build(REPORT)) == rows
    assert shard.read_bytes() == whole


def test_test_clips_change_nothing_in_the_model(project, videos):
    def weights_with(test_label):
        names = [path.relative_to(videos).as_posix() for path in sorted(videos.glob("*/*.avi"))]
        rows = [
            f"{name},{test_label},test" if "_g5" in name else f"{name},{name.split('/')[0]},train"
            for name in names
        ]
        (videos / "labels.csv").write_text("\n".join(["video,label,split", *rows]))
        assert project.build(REPORT)["protocol"] == "given"
        return project.weights("my_set_auto")

    first = weights_with("red")
    coloured_video(videos / "red/red_g5_c1.avi", 2, 8)
    assert weights_with("green") == first
    assert actionmill.load(project.root / "models/my_set_auto").split == 1


def test_fewer_sources_than_folds(project, videos):
    rows = [f"{c}/{c}_g{n}_c1.avi,{c},person{n % 3}" for c in COLOURS for n in range(6)]
    (videos / "labels.csv").write_text("\n".join(["video,label,group", *rows]))
    report = project.build(REPORT)
    assert [split["n_test"] for split in report["splits"]] == [6, 6, 6]
    assert not report["partial"]


def test_auto_in_a_study_and_in_dvc(project):
    project.set("studies.both", ["my_set_auto+by-source", "my_set_own"])
    study = project.build("reports/studies/both.html")
    assert [row["top1"] for row in study["rows"]] == [100, 100]
    assert study["rows"][0]["gmacs"] > 0
    assert len(study["comparisons"]) == 1
    project.set("experiments.main", [])
    assert project.work_of("actionmill", "record", "my_set_auto") == {"page": 1}
    for recorded in "data/features/my_set", "models/my_set_auto":
        assert f"path: {recorded}\n" in (project.root / "dvc.lock").read_text()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epochs", 5, "auto trains no network, so it has no train.epochs"),
        ("fusion", "max", "it has no fusion"),
        ("inputs.stills", {"frames": 1}, "auto reads only inputs.features"),
        ("inputs.features.tiny.encoder", "vjepa", "Did you mean 'vjepa2'"),
        ("inputs.features.tiny.wieghts", "x", "tiny.wieghts is not a setting. Did you mean 'weig"),
        ("inputs.features.tiny.weights", "./nowhere", "There is no nowhere/model.safetensors"),
        ("inputs.features.tiny.weights", None, "timm needs `weights`"),
    ],
)
def test_bad_settings_are_explained(project, key, value, message):
    project.set(f"models.auto.{key}", value)
    with pytest.raises(InputError, match=message):
        project.build(REPORT)


def test_one_command_from_anywhere(tmp_path, capfd):
    videos, here = write_videos(tmp_path / "my clips (2)"), Project(tmp_path)
    before = {path: path.read_bytes() for path in videos.rglob("*.avi")}
    # The first call makes the project, in which the encoders can then be replaced.
    assert "Did you mean 'auto'" in here.run(
        "actionmill", "train", videos, "--model", "atuo", fails=True
    )
    project = Project(tmp_path / "actionmill-runs")
    project.set("models.auto.inputs.features", {**TINY, "tiny": {"encoder": "flow"}})
    rows = ["File;Class;Split"]
    for number, path in enumerate(sorted(before)):
        rows.append(f"{path.name};{path.parent.name}s;{'train' if number % 6 else 'test'}")
    (tmp_path / "table.txt").write_text("\n".join(rows))
    printed = here.run("actionmill", "train", videos.name, "--labels", "table.txt")
    assert re.search(r"top-1 [\d.]+% of 3 test clips \(95% interval", printed)
    assert printed.count("most common class gives 33.3%") == 1
    folder, page = re.findall(r"^(?:Model|Report): (.*)", printed, re.MULTILINE)
    assert (tmp_path / page).is_file()
    shutil.rmtree(project.root / "logs")
    with chdir(videos):
        model = actionmill.train(".", labels="../table.txt")
    assert not (project.root / "logs").exists()
    assert model.folder.parent.samefile(tmp_path / folder)
    assert model.classes == ["blues", "greens", "reds"]
    assert "of 3 test clips" in capfd.readouterr().out
    assert before == {path: path.read_bytes() for path in videos.rglob("*") if path.is_file()}


def test_one_command_explains_bad_input(tmp_path):
    first, second = (write_videos(tmp_path / name / "clips") for name in "ab")
    (tmp_path / "empty").mkdir()
    for videos, options, message in [
        ("nowhere", {}, "There is no folder nowhere"),
        ("empty", {}, "There are no videos in empty"),
        (first, {"labels": "none.csv"}, "There is no file none.csv"),
        (first, {"project": first / "red"}, "would lie among the videos"),
        (first, {"name": "a/b"}, "may hold only letters"),
        (first, {"model": "none"}, "Training stopped"),
        (second, {"name": "clips"}, "stands for other videos"),
        (second, {"model": "none"}, "Training stopped"),
    ]:
        with chdir(tmp_path), pytest.raises(InputError, match=message):
            actionmill.train(videos, **options)
    links = tmp_path / "actionmill-runs/data/raw"
    assert [(links / name).resolve() for name in ("clips", "clips-2")] == [first, second]


def test_wrong_label_is_corrected_on_the_page(project, videos, tmp_path):
    wrong = "red/red_g0_c1.avi"
    write_table(
        videos, videos / "labels.csv", lambda name, label: "blue" if name == wrong else label
    )
    suspects = project.build(page := REPORT.replace(".json", ".html"))["suspect_labels"]
    assert len(suspects) == 18
    assert [suspects[0][key] for key in ("video", "label", "suggested")] == [wrong, "blue", "red"]
    with Browser() as browser:
        browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        browser.visit(project.root / page)
        assert browser.one("#suspects figure code").text == wrong
        assert browser.each("article:first-of-type figcaption b")[1] == "Where it looked: tiny"
        assert set(browser.each("video", "e.controls")) == {True}
        assert (
            "a thumbnail of one frame scores" in browser.one("#summary").text
        )  # colour is the class
        assert "Would more data help? From" in browser.one(".learning").text
        browser.one("#suspects input").click()
        browser.one("#save").click()
        WebDriverWait(browser, 10, 0.1).until(
            lambda _: (tmp_path / "corrected-labels.csv").exists()
        )
        assert browser.get_log("browser") == []
    rows = read_labels(replace(scan(videos), label_file=tmp_path / "corrected-labels.csv")).rows
    assert [(row.label, row.group) for row in rows] == [
        (row.video.split("/")[0], row.video[-9:-7]) for row in rows
    ]
    assert len(rows) == 18


def test_exported_file_runs_as_the_guide_shows_without_the_training_stack(built, tmp_path):
    run, clip = find_run(built.root / "models/my_set_auto"), tmp_path / "clip.mp4"
    list(export(run, tmp_path / "mine.onnx", int8=True, with_flow=True, videos=[]))
    shutil.copy(built.root / "data/raw/my_set/green/green_g0_c1.avi", clip)
    guide = (template() / "docs/guides/put-a-model-in-an-application.md").read_text()
    ten_lines = next(
        code
        for code in re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
        if "onnxruntime" in code
    )
    assert (
        len([line for line in ten_lines.splitlines() if line and not line.startswith("import")])
        <= 10
    )
    assert run_with_only(["av", "numpy", "onnxruntime"], ten_lines, tmp_path).startswith("green")

    slim = re.search(r"pip install (av .*)", guide)[1].split()
    command = "from actionmill.cli.app import app\n"
    command += "app('predict mine.onnx clip.mp4 --timeline --csv'.split())"
    assert ",green," in run_with_only([*slim, "actionmill"], command, tmp_path)


def run_with_only(packages, code, folder):
    """Runs Python with nothing on its path but those packages and what they require."""
    site = Path(tempfile.mkdtemp(dir=folder))
    for name in (packages := list(packages)):
        if name == "actionmill":
            (site / name).symlink_to(Path(actionmill.__file__).parent)
            continue
        needed = map(Requirement, distribution(name).requires or [])
        packages += {r.name for r in needed if not r.marker or r.marker.evaluate()} - {*packages}
        for top in {file.parts[0] for file in distribution(name).files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution(name).locate_file(top))
    command = [sys.executable, "-S", "-c", code]
    return subprocess.check_output(command, cwd=folder, env={"PYTHONPATH": str(site)}, text=True)
