"""Predicting, embedding and exporting, with a small model of each built-in network."""

import csv
import io
import itertools
import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import get_args

import av
import ffmpeg
import numpy as np
import onnxruntime
import pytest
import torch
from typer.testing import CliRunner

import actionmill
import stand_ins
from actionmill.cli.app import app
from actionmill.config.settings import Fusion, Testing
from actionmill.datasets.labels.reading import read_labels
from actionmill.datasets.scan import scan
from actionmill.evaluation.fusion import fit_fusion
from actionmill.evaluation.scores import Scores
from actionmill.inference.export.graph import Graph
from actionmill.inference.export.networks import fuse
from actionmill.inference.render import render
from actionmill.inference.search import choose_to_label
from actionmill.inference.timeline import ClipScanner, Segment, Segmenter, Verdict
from actionmill.report.summary import SplitResult
from actionmill.storage.files import read_csv
from actionmill.storage.paths import RunFolder
from actionmill.video.timing import TimedFrame
from actionmill.workflow.project import init
from media import encode, shown_by_ffmpeg
from projects import Project, coloured_video

MODELS = ["hdca", "hdca-fusion-svm", "htb-resnest", "dualstream-attention-map", "twostream-tiny"]
HDCA = "models/ucf50_hdca"
RISE, FALL = (f"data/raw/ucf50/UCF50/{each}/v_{each}_g00_c01.avi" for each in stand_ins.LABELS)


def segments(frames, judge, classes, window, threshold):
    scanner = ClipScanner(judge, window)
    segmenter = Segmenter(classes, np.full(len(classes), threshold), None)
    moments = [each for frame in frames for each in scanner.push(frame)] + list(scanner.finish())
    changes = [each for moment in moments for each in segmenter.push(moment)] + segmenter.finish()
    return [Segment(*change[1:]) for change in changes if change.kind == "end"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    init(project.root)
    stand_ins.lay_out(project.root / "data/raw")
    for name, settings in stand_ins.REDUCED.items():
        project.set(f"models.{name}", settings)
    project.set("models.twostream-tiny.train.epochs", 2)
    project.build("reports/ucf50_hdca.json")
    return project


@pytest.fixture(autouse=True)
def in_project(trained):
    with chdir(trained.root):
        yield


def command(*arguments, fails=False):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


@pytest.mark.parametrize("name", MODELS)
def test_predictions_equal_the_evaluations(trained, name):
    trained.build(f"reports/ucf50_{name}.json")
    model = actionmill.load(f"models/ucf50_{name}")
    scored = SplitResult.read(RunFolder(model.folder), model.settings)
    for clip, expected in zip(scored.scores.clips, scored.fused, strict=True):
        found = model.predict(f"data/raw/ucf50/{clip}").probabilities
        assert [found[label] for label in model.classes] == pytest.approx(expected, abs=1e-5)
    assert model.calibrated == model.settings.holds_out


@pytest.mark.parametrize("name", [each for each in MODELS if "svm" not in each])
def test_exported_model_gives_the_same_prediction(trained, name, tmp_path):
    trained.build(f"reports/ucf50_{name}.json")
    printed = command("export", f"models/ucf50_{name}", "-o", tmp_path / "m.onnx").stdout
    assert re.search(r"On (\d) test clips, \1 get the same label", printed)
    model, exported = map(actionmill.load, (f"models/ucf50_{name}", tmp_path / "m.onnx"))
    for video in RISE, FALL:
        expected = model.predict(video).probabilities
        assert exported.predict(video).probabilities == pytest.approx(expected, abs=0.05)
    assert "exists already" in command("export", HDCA, "-o", tmp_path / "m.onnx", fails=True).stderr


@pytest.mark.parametrize("kind", get_args(Fusion))
def test_each_fusion_in_onnx(kind, tmp_path):
    rng, test = np.random.default_rng(0), Testing(clips=4, crops=2)
    views = {
        name: rng.dirichlet([1] * 3, (30, clips, 2)).astype(np.float32)
        for name, clips in [("a", 1), ("b", 4)]
    }
    scores = Scores([""] * 30, np.arange(30) % 3, views)
    fusion, graph = fit_fusion(kind, scores), Graph()
    first = {name: graph.constant(each[0].reshape(-1, 3)) for name, each in views.items()}
    graph.output("probabilities", fuse(graph, fusion, first, test), [3])
    graph.write(tmp_path / "m.onnx", {})
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {})
    assert found == pytest.approx(fusion.fuse(scores)[0], abs=1e-4)


def test_paths_files_and_arrays_agree_also_from_several_threads():
    model, threads = actionmill.load(HDCA), torch.get_num_threads()
    expected = [model.predict(video).probabilities for video in (RISE, FALL)]
    sources = [RISE, io.BytesIO(Path(FALL).read_bytes()), "gone.mp4", actionmill.read_video(FALL)]
    rise, fall, gone, from_array = model.predict_many(sources, fps=25)
    assert [rise.probabilities, fall.probabilities] == [
        pytest.approx(e, abs=1e-4) for e in expected
    ]
    assert from_array.probabilities == pytest.approx(expected[1], abs=0.02)
    assert (gone.label, gone.error.split()[0]) == ("unreadable", "gone.mp4")
    with ThreadPoolExecutor(4) as pool:
        assert [each.label for each in pool.map(model.predict, [RISE, FALL] * 8)] == [
            "Rise",
            "Fall",
        ] * 8
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
    endless = model.predict_many(itertools.repeat(RISE))
    assert next(endless).label == "Rise"


@pytest.mark.parametrize(
    ("frames", "fps", "message"),
    [
        (np.zeros((4, 8, 8, 3), np.uint8), None, "no frame rate"),
        (np.zeros((4, 8, 8, 3), np.uint8), -1, "fps must be"),
        (np.zeros((4, 3, 8, 8), np.uint8), 25, r"shape \(frames, height, width, 3\); got uint8"),
        (np.full((4, 8, 8, 3), 0.5), 25, r"got float64.*255 \* frames"),
        (io.StringIO("text"), None, "binary mode"),
    ],
)
def test_wrong_frames_are_named(frames, fps, message):
    with pytest.raises(actionmill.InputError, match=message):
        actionmill.load(HDCA).predict(frames, fps=fps)


def test_class_that_reaches_its_threshold_is_the_answer():
    probabilities = {"walk": 0.7, "fall": 0.3}
    answers = [
        actionmill.Prediction(probabilities, thresholds=given).label
        for given in ({}, {"fall": 0.2}, {"fall": 0.4}, {"walk": 0.8, "fall": 0.8})
    ]
    assert answers == ["walk", "fall", "walk", "unknown"]
    (entry,) = json.loads(command("predict", HDCA, RISE, "--json", "--threshold", "Fall=0").stdout)
    assert entry["label"] == "Fall"


def test_suggest_writes_a_label_table_of_new_clips(tmp_path):
    folder = "data/raw/ucf50/UCF50"
    command("suggest", HDCA, folder, "-o", tmp_path / "next.csv", "--count", 3)
    listing = replace(scan(Path(folder)), label_file=tmp_path / "next.csv")
    rows = read_labels(listing).rows
    assert [row.label for row in rows] == [row.video.partition("/")[0] for row in rows]
    assert len(rows) == 3
    assert not {f"UCF50/{row.video}" for row in rows} & actionmill.load(HDCA).card.trained_on.keys()
    assert {row["labelled_by"] for row in read_csv(tmp_path / "next.csv")} == {"model"}


def test_choice_is_of_uncertain_clips_that_differ():
    probabilities = np.array([[0.5, 0.5], [0.51, 0.49], [0.6, 0.4], [0.99, 0.01]])
    embeddings = np.array([[1, 0, 0], [1, 0.01, 0], [0, 1, 0], [0, 0, 1]])
    assert choose_to_label(probabilities, embeddings, 2) == [0, 2]


def test_similar_finds_the_moment_in_a_long_video(tmp_path):
    rise, fall = map(actionmill.read_video, (RISE, FALL))
    encode(tmp_path / "long.mp4", np.concatenate([fall] * 12 + [rise] * 5 + [fall] * 6))
    best, *_ = csv.DictReader(io.StringIO(command("similar", HDCA, RISE, tmp_path).stdout))
    assert 3.8 <= (float(best["start"]) + float(best["end"])) / 2 <= 5.5


def test_text_json_and_csv_agree_and_a_bad_file_stops_no_other(trained, tmp_path):
    shutil.copy(RISE, tmp_path / "=1+1,\x1b.AVI")
    (tmp_path / "empty.mp4").touch()
    with chdir(tmp_path):
        model = trained.root / HDCA
        text, as_json, as_csv = (
            command("predict", model, ".", *style, fails=True)
            for style in ([], ["--json"], ["--csv"])
        )
    assert "weights of split 1" in text.stderr
    assert "not calibrated" in text.stderr
    assert "empty.mp4 cannot be read: the file is empty" in text.stderr
    (entry,) = json.loads(as_json.stdout)
    assert (entry["label"], len(entry["top"])) == ("Rise", 2)
    assert text.stdout.splitlines()[:2] == [
        "=1+1,\\x1b.AVI",
        f"  {entry['probability']:6.1%}  Rise",
    ]
    first, _ = csv.DictReader(io.StringIO(as_csv.stdout))
    assert (first["video"], first["label"]) == ("'=1+1,\\x1b.AVI", "Rise")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "models/ucf50_hcda", RISE], "Did you mean 'models/ucf50_hdca'"),
        (["predict", HDCA, "nothing.mp4"], "no file or folder nothing.mp4"),
        (["predict", HDCA, "profiles"], "no videos in profiles"),
        (["predict", HDCA, RISE, "--split", 2], "has no split 2"),
        (["predict", HDCA, RISE, "--render", "-o", RISE], "must end in .mp4"),
        (["embed", HDCA, RISE, "-o", "x.txt"], "must end in .npz or .csv"),
    ],
)
def test_mistakes(arguments, message):
    assert message in command(*arguments, fails=True).stderr


def test_damaged_model_is_refused(tmp_path):
    copy = shutil.copytree(HDCA, tmp_path / "m")
    weights = copy / "split1/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert "is damaged" in command("predict", copy, RISE, fails=True).stderr


def test_embeddings_put_a_class_together(tmp_path):
    command("embed", HDCA, "data/raw/ucf50", "-o", tmp_path / "e.npz")
    command("embed", HDCA, FALL, "-o", tmp_path / "e.csv")
    videos, features = np.load(tmp_path / "e.npz").values()
    assert (videos[0], features.shape) == (FALL, (20, 16 + 8))
    distances = np.linalg.norm(features - features[0], axis=1)
    assert distances[:10].max() < distances[10:].min()
    _, *numbers = read_csv(tmp_path / "e.csv")[0].values()
    assert np.float32(numbers).tolist() == features[0].tolist()


def test_timeline_finds_the_change_and_the_render_keeps_the_sound(tmp_path):
    frames = np.concatenate([actionmill.read_video(each) for each in [RISE] * 10 + [FALL] * 10])
    silent = encode(tmp_path / "silent.mp4", frames.repeat(6, 1).repeat(6, 2))
    inputs = ffmpeg.input(str(silent)), ffmpeg.input("sine=440:duration=6.4", f="lavfi")
    ffmpeg.output(*inputs, str(tmp_path / "long.mp4"), vcodec="copy").run(quiet=True)
    arguments = "predict", HDCA, tmp_path / "long.mp4", "--timeline", "--json"
    rendering = "--threshold", 0, "--render", "-o", tmp_path
    first, last = json.loads(command(*arguments, *rendering).stdout)[0]["timeline"]
    assert (first["start"], first["label"], last["label"], last["end"]) == (0, "Rise", "Fall", 6.4)
    assert first["end"] == last["start"] == pytest.approx(3.2, abs=0.5)
    (unsure,) = json.loads(command(*arguments, "--threshold", 1).stdout)[0]["timeline"]
    assert unsure["label"] == "unknown"

    with av.open(tmp_path / "long.labelled.mp4") as rendered:
        sound = np.hstack([frame.to_ndarray()[0] for frame in rendered.decode(audio=0)])
        assert np.abs(np.fft.rfft(sound[:44100])).argmax() == 440
    before, after = map(actionmill.read_video, [silent, tmp_path / "long.labelled.mp4"])
    changes = np.abs(before.astype(int) - after)
    assert changes[:, :12, :40].mean() > 30 > 6 > changes[:, 30:].mean()
    assert np.abs(after[0, :16, :40].astype(int) - after[-1, :16, :40]).max() > 100


@pytest.mark.parametrize(
    ("matrix", "levels"), [("bt709", "tv"), ("bt709", "pc"), ("smpte170m", "tv")]
)
def test_a_render_keeps_the_colours(tmp_path, matrix, levels):
    green = np.full((5, 160, 160, 3), (30, 210, 40), np.uint8)
    converted = f"scale=out_color_matrix={matrix}:out_range={levels}"
    video = encode(tmp_path / "v.mp4", green, vf=converted, colorspace=matrix, color_range=levels)
    render(video, [Segment(0, 1, "a", 1)], tmp_path / "out.mp4")
    assert (
        np.abs(shown_by_ffmpeg(tmp_path / "out.mp4")[:, 40:] - green[:, 40:].astype(int)).max() < 6
    )


def test_long_video_is_sought_in_and_judged_as_after_a_whole_pass(tmp_path, monkeypatch):
    long = encode(tmp_path / "long.mp4", np.tile(actionmill.read_video(FALL), (400, 1, 1, 1)))
    model = actionmill.load(HDCA)
    expected = model.predict(long, start=0).probabilities
    monkeypatch.delattr("actionmill.inference.sources.frames_to_cache")
    assert model.predict(long).probabilities == pytest.approx(expected, abs=0.02)


def test_timeline_holds_one_window_and_covers_every_moment():
    sizes = []

    def judge(frames):
        images = [frame.image for frame in frames]
        sizes.append(len(images))
        return Verdict(np.bincount(images, minlength=2) / len(images))

    hour = (TimedFrame(n / 10, n // 600 % 2) for n in range(36_005))
    found = list(segments(hour, judge, ["even", "odd"], window=4, threshold=0.6))
    assert max(sizes) <= 41
    assert [each.start for each in found[1:]] == [each.end for each in found[:-1]]
    assert [each.start for each in found[:60]] == list(range(0, 3600, 60))
    assert found[-1].end == 3600.5
    (only,) = segments([TimedFrame(0, 1)], judge, ["even", "odd"], 4, 0.6)
    assert only.label == "odd"


def test_fine_tuning_starts_from_the_weights_at_epoch_one_with_new_classes(trained):
    for label, channel in {"blue": 2, "green": 1, "red": 0}.items():
        for seed in range(4):
            coloured_video(trained.root / f"data/raw/new/{label}/x_g{seed}_c1.avi", channel, seed)
    trained.set(
        "models.tuned", {"base": "hdca", "init_from": HDCA, "train": {"lr": 1e-9, "epochs": 1}}
    )
    report = trained.build("reports/new_tuned.json")
    assert (report["classes"], report["splits"][0]["training"]["epochs"]) == (
        ["blue", "green", "red"],
        1,
    )
    old, new = (
        actionmill.load(each).network.pathways["temporal"] for each in (HDCA, "models/new_tuned")
    )
    torch.testing.assert_close(old.body[0][0].weight, new.body[0][0].weight)
    assert new.classifier.out_features == 3

    trained.set("models.again", {"base": "hdca", "init_from": "models/new_tuned"})
    with pytest.raises(actionmill.InputError, match=r"was trained on \d+ of this run's test clips"):
        trained.build("reports/ucf101_again.json")  # its grandparent saw them, under other names
    trained.set("models.again.options.temporal_width", 3)
    with pytest.raises(actionmill.InputError, match="is another network"):
        trained.build("reports/new_again.json")


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_shards_as_a_dataset_under_fork_and_spawn():
    training, test = (actionmill.ShardDataset("ucf11_hdca", side) for side in ("train", "test"))
    assert (len(training), len(test), test.classes) == (14, 4, ["Fall", "Rise"])
    assert not torch.equal(training[0][0]["clip"], training[0][0]["clip"])
    expected = torch.utils.data.default_collate([test[row] for row in range(4)])
    assert expected[0]["clip"].shape == (4, 3, 32, 16, 16)
    for start in "fork", "spawn":
        loader = torch.utils.data.DataLoader(test, 4, num_workers=1, multiprocessing_context=start)
        torch.testing.assert_close(next(iter(loader)), expected, rtol=0, atol=0)


def test_check_names_what_is_wrong_and_prices_the_run(tmp_path):
    folder = shutil.copytree("data/raw/ucf50/UCF50", tmp_path / "mine")
    (folder / "Rise/page.mp4").write_text("<html>")
    (folder / "Rare").mkdir()
    shutil.copy(RISE, folder / "Rare/copy.avi")
    before = sorted(tmp_path.rglob("*"))
    lines = command("check", folder, "--model", "twostream-tiny").stdout.splitlines()
    assert lines[0].endswith("21 usable clips in 3 classes")
    assert {
        "       10  Fall",
        "  Rise/page.mp4: it is damaged or is not a video",
        "  Rare/copy.avi = Rise/v_Rise_g00_c01.avi (under different labels)",
        "  Rare: 1 source(s), so it gets no test or validation clip; 3 are needed",
    } <= set(lines)
    assert [line.split()[0] for line in lines[-3:]] == ["Disk", "Time", "Estimated"]
    assert sorted(tmp_path.rglob("*")) == before


def test_loading_a_model_leaves_the_callers_process_alone(project):
    script = """
import cv2, torch
torch.set_num_threads(3)
cv2.setNumThreads(3)
import actionmill
from actionmill.runtime import devices
devices._keep_freed_memory = None  # so that calling it fails
actionmill.load("models/my_set_mini").predict("data/raw/my_set/green/-dash.avi")
print(torch.get_num_threads(), cv2.getNumThreads(), torch.backends.cudnn.benchmark)
"""
    assert project.run(sys.executable, "-c", script) == "3 3 False\n"


def test_model_predicts_the_same_without_its_scores_and_its_report(project):
    project.set("models.mini.fusion", "fitted")
    project.build("reports/my_set_mini.json")
    folder = project.root / "models/my_set_mini"
    video = project.root / "data/raw/my_set/green/-dash.avi"
    expected = actionmill.load(folder)
    assert expected.calibrated
    shutil.rmtree(project.root / "reports")
    (folder / "split1/scores.npz").unlink()
    assert actionmill.load(folder).predict(video) == expected.predict(video)
