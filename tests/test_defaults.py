"""Default settings let a model see the action in a user's videos, and give honest scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import actionmill
from actionmill.config.settings import Training
from actionmill.datasets.clips import Clip
from actionmill.datasets.layouts import list_datasets
from actionmill.inputs.crops import padded
from actionmill.inputs.loading import TrainingSamples
from actionmill.models.catalog import Catalog
from actionmill.report.text import describe
from actionmill.training.folds import scene_folds
from actionmill.workflow.project import init, template
from media import encode_quickly
from projects import Project

SHIPPED = Catalog(template() / "params.yaml")
FAST = {"epochs": 12, "batch_size": 8, "precision": "fp32"}


@pytest.fixture
def new_project(tmp_path):
    init(tmp_path)
    project = Project(tmp_path)
    project.set("models.twostream-tiny.inputs.flow.method", "farneback")
    project.set("models.twostream-tiny.train", {"lr": 0.01, **FAST})
    return project


def moving_block(seed, step, *, corner=(40, 20), size=(128, 72), backdrop=None):
    """A bright block that moves by `step` pixels a frame, in front of a plain colour."""
    rng = np.random.default_rng(seed)
    frames = np.empty((8, size[1], size[0], 3), np.uint8)
    frames[:] = rng.integers(0, 120, 3) if backdrop is None else backdrop
    block = rng.integers(150, 256, (12, 12, 1))
    for number, frame in enumerate(frames):
        x, y = np.add(corner, np.multiply(step, number - 4)) + seed % 3
        frame[y : y + 12, x : x + 12] = block
    return frames


def test_built_in_datasets_keep_their_recipes_and_no_other_is_flipped_or_cropped(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in SHIPPED.model_names:
        own = SHIPPED.model(name, "mine")
        assert (own.train.flip, own.train.balance) == (False, True)
        assert all(each.sees_whole_frame for each in own.inputs.declared().values())
        assert (own.test.crops, own.test.enlarge) == (1, 1), name
    for dataset in list_datasets():
        hdca = SHIPPED.model("hdca", dataset)
        assert (hdca.train.flip, hdca.train.balance) == (True, False)
        assert (hdca.inputs.clip.crop, hdca.test.crops) == ("center", 3)


def test_what_the_user_asks_for_outranks_those_defaults(tmp_path):
    (tmp_path / "params.yaml").write_text(
        "models: {hdca: {train: {flip: true}, inputs: {clip: {crop: random}}}, b: {base: hdca}}"
    )
    model = Catalog(tmp_path / "params.yaml").model("b", "mine")
    assert (model.train.flip, model.inputs.clip.crop, model.test.crops) == (True, "random", 3)


@given(st.integers(8, 500), st.integers(8, 500), st.integers(0, 2**32))
def test_padded_crop_holds_the_whole_frame(half_width, half_height, seed):
    width, height = 2 * half_width, 2 * half_height
    box = padded(width, height, np.random.default_rng(seed))
    assert max(box.left, box.top) <= 0
    assert min(box.left + box.width - width, box.top + box.height - height) >= 0
    assert not any(length % 2 for length in box)


@pytest.mark.parametrize(
    ("steps", "where"),
    [
        ([(-2, 0), (2, 0)], {}),
        ([(0, -2), (0, 2)], {"corner": (1, 30)}),
        ([(-2, 0), (2, 0)], {"corner": (30, 113), "size": (72, 128)}),
    ],
    ids=["left or right", "at a wide frame's edge", "at a tall frame's edge"],
)
def test_the_model_sees_the_action(new_project, steps, where):
    for number, step in enumerate(steps):
        for seed in range(20):
            path = new_project.root / f"data/raw/mine/{number}/x_g{seed}_c1.avi"
            encode_quickly(path, moving_block(2 * seed + number, step, **where))
    new_project.set("models.twostream-tiny.fusion", SHIPPED.model("twostream").fusion)
    assert new_project.build("reports/mine_twostream-tiny.json")["top1"] == 100
    model = actionmill.load(new_project.root / "models/mine_twostream-tiny")
    for number, step in enumerate(steps):
        video = encode_quickly(new_project.root / "new.avi", moving_block(99, step, **where))
        assert model.predict(video).label == str(number)


def test_fusion_does_not_trust_a_stream_that_only_knows_the_scenes(new_project):
    """Each backdrop goes with one class in training, so colour is sure of itself, and useless."""
    rows = ["video,label,group,split"]
    for scene in range(24):
        label, backdrop = scene % 2, np.random.default_rng(scene).integers(0, 120, 3)
        for take in range(3):
            frames = moving_block(3 * scene + take, (4 * label - 2, 0), backdrop=backdrop)
            encode_quickly(new_project.root / f"data/raw/mine/{scene}-{take}.avi", frames)
            rows.append(f"{scene}-{take}.avi,{label},{scene},{'train' if scene < 16 else 'test'}")
    (new_project.root / "data/raw/mine/labels.csv").write_text("\n".join(rows))
    new_project.set("models.twostream-tiny.fusion", SHIPPED.model("twostream").fusion)
    (split,) = new_project.build("reports/mine_twostream-tiny.json")["splits"]
    assert split["n_train"] == 48
    assert split["pathways"]["rgb"] < 80 < 95 < split["top1"] == split["pathways"]["flow"]
    assert split["stream_weights"]["rgb"] < split["stream_weights"]["flow"] / 3


def test_folds_hold_look_alike_scenes_apart_unless_the_groups_are_named():
    rng = np.random.default_rng(0)
    scenes = np.arange(12).repeat(10)
    appearance = rng.normal(size=(12, 16))[scenes] + 0.1 * rng.normal(size=(120, 16))
    found = [Clip(f"{n}.avi", ("ab"[n // 10 % 2],), f"{n}.avi", ()) for n in range(120)]
    folds = scene_folds(found, appearance, 2)
    assert len(set(zip(scenes, folds, strict=True))) == 12
    assert np.bincount(folds).tolist() == [60, 60]
    named = [clip._replace(group=f"person {n % 10}") for n, clip in enumerate(found)]
    assert len(set(zip(np.arange(120) % 10, scene_folds(named, appearance, 2), strict=True))) == 10


def test_rgb_stream_alone_stays_frozen(new_project):
    for number in range(2):
        for seed in range(5):
            frames = moving_block(seed, (0, 0), backdrop=(100 * number, 20 * seed, 0))
            encode_quickly(new_project.root / f"data/raw/mine/{number}/x_g{seed}_c1.avi", frames)
    new_project.set("models.twostream-tiny.inputs.flow", None)
    new_project.set("models.twostream-tiny.fusion", "average")
    report = new_project.build("reports/mine_twostream-tiny.html")
    assert (report["top1"], report["splits"][0]["training"]["epochs"]) == (100, 0)


def test_balanced_epochs_show_each_class_equally_often():
    clips = [Clip(str(n), ("rare" if n < 4 else "usual",), "", ()) for n in range(96)]
    training = Training(epochs=1, lr=1, batch_size=8, balance=True)
    samples = TrainingSamples(None, clips, ["rare", "usual"], training)
    rows = [row for batch in samples.batches([0]) for _, _, row in batch]
    assert np.bincount(rows)[:4].tolist() == [12] * 4
    assert len(set(rows)) == 4 + 48


def test_headline_stands_beside_the_majority_baseline(project):
    for seed in range(30):
        frames = moving_block(seed, (0, 0), backdrop=(0, 150, 4 * seed))
        encode_quickly(project.root / f"data/raw/my_set/green/x_g{seed}_c1.avi", frames)
    report = project.build("reports/my_set_own.json")
    (split,) = report["splits"]
    assert report["majority_baseline"] == pytest.approx(100 * (1 - 1 / split["n_test"]))
    assert report["mean_class_accuracy"] == 100
    assert f"class gives {report['majority_baseline']:.1f}%. Mean class" in describe(report)


def test_timeline_of_two_classes_says_unknown_for_a_toss_up(project):
    project.set("models.own.train.lr", 1e-6)
    project.build("reports/my_set_own.json")
    model = actionmill.load(project.root / "models/my_set_own")
    (segment,) = model.timeline(project.root / "data/raw/my_set/green/-dash.avi")
    assert 0.5 <= segment.probability < 0.75
    assert segment.label == "unknown"
