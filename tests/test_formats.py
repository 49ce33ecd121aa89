"""What earlier releases stored must open, whole, in this one."""

import shutil
from pathlib import Path

import h5py
import pytest

import actionmill
from actionmill.datasets.index import Index
from actionmill.datasets.manifest import Manifest
from actionmill.models.card import ModelCard
from actionmill.storage.files import read_csv, read_json, write_json
from actionmill.storage.paths import RunFolder
from actionmill.storage.shards.features import FeatureShard
from actionmill.storage.shards.reader import Shard
from projects import Project

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.zip"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def old(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return Project(tmp_path)


@pytest.mark.parametrize("name", ["old_mini", "old_motion"])
def test_old_model_predicts_what_its_report_said(old, name):
    model = actionmill.load(old.root / "models" / name)
    rows = read_csv(old.root / "reports" / name / "predictions.csv")
    assert len(rows) == 2
    for row in rows:
        prediction = model.predict(old.root / "data/raw/old" / row["video"])
        assert prediction.label == row["predicted"]
        assert prediction.probability == pytest.approx(float(row["probability"]), abs=0.01)


def test_old_shards_and_index_train_new_models_without_the_videos(old):
    index = Index.read(old.root / "data/index/old.csv")
    assert (len(index.clips), index.classes) == (10, ["down", "up"])
    shutil.rmtree(old.root / "data/raw")
    written = {path: path.stat().st_mtime_ns for path in old.root.rglob("*.h5")}
    for name in "mini", "motion":
        old.set(f"models.{name}.train.seed", 1)
        assert old.build(f"reports/old_{name}.json")["top1"] == 100
    assert written == {path: path.stat().st_mtime_ns for path in old.root.rglob("*.h5")}
    assert len([path for path in written if "features" not in path.parts]) == 12


def test_old_auto_model_and_its_feature_shards(tmp_path):
    shutil.unpack_archive(SAMPLES[0].with_name("release-0.5.0.zip"), tmp_path)
    model = actionmill.load(tmp_path / "models/old_auto+by-source")
    for row in read_csv(tmp_path / "reports/old_auto+by-source/predictions.csv"):
        probabilities = model.predict(tmp_path / "data/raw/old" / row["video"]).probabilities
        assert probabilities[row["predicted"]] == pytest.approx(float(row["probability"]), abs=0.01)
    shards = map(FeatureShard.read, tmp_path.glob("data/features/old/*/*.h5"))
    assert sum(len(shard.rows) for shard in shards) == 10


def test_newer_format_is_refused_by_name(old):
    shard, run = (
        next(old.root.glob("data/frames/**/*.h5")),
        RunFolder(old.root / "models/old_mini/split1"),
    )
    manifest, index = old.root / "data/manifest/old/manifest.json", old.root / "data/index/old.csv"
    with h5py.File(shard, "r+") as file:
        file.attrs["format"] = 99
    for path in manifest, run.card, index.with_suffix("") / "about.json":
        write_json(path, read_json(path) | {"format": 99})
    readers = {shard: Shard, manifest: Manifest.read, index: Index.read, run: ModelCard.read}
    for stored, read in readers.items():
        with pytest.raises(actionmill.InputError, match=r"old.* has format version 99"):
            read(stored)


def test_old_model_opens_far_from_its_project(old, tmp_path_factory):
    moved = shutil.move(old.root / "models/old_mini", tmp_path_factory.mktemp("elsewhere"))
    model = actionmill.load(moved)
    assert model.fusion.stream_weights == pytest.approx(
        old.report("old_mini")["splits"][0]["stream_weights"], rel=1e-3
    )
    assert model.predict(old.root / "data/raw/old/up/x_g0_c1.avi").label == "up"
