import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from actionmill.datasets.clips import Clip
from actionmill.errors import InputError
from actionmill.models.auto import LinearHeads
from actionmill.storage.paths import RunFolder
from actionmill.training.folds import group_by_scene, random_folds
from actionmill.training.heads import fit_heads
from actionmill.training.ridge import fit_ridge, score_leaving_one_out


def blobs(labels, signal, seed, width=24):
    """Unit noise around one point for each class; the points are the same for every seed."""
    centres = np.random.default_rng(99).normal(size=(10, width))
    return signal * centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), width))


def table(**rows):
    return {encoder: {"mean": each} for encoder, each in rows.items()}


def fit(features, labels, groups=None, costs=None, classes=None, **options):
    groups = np.arange(len(labels)) if groups is None else groups
    costs = costs or dict.fromkeys(features, 1.0)
    return fit_heads(features, costs, labels, groups, classes or labels.max() + 1, **options)


@pytest.mark.parametrize("width", [8, 80])
def test_ridge_matches_scikit_learn(width):
    labels = np.repeat([0, 1, 2], [20, 6, 4])
    rows = blobs(labels, 1, 0, width)
    centre, weights = fit_ridge(rows, labels, 3, 0.5)
    reference = Ridge(0.5 * width).fit(rows, np.eye(3)[labels], 10 / np.bincount(labels)[labels])
    np.testing.assert_allclose((rows - centre) @ weights + 1 / 3, reference.predict(rows))


def test_folds_keep_groups_whole_and_spread_each_class():
    groups = np.repeat(np.arange(30), 3)
    labels = groups % 6
    folds = random_folds(groups, labels, np.random.default_rng(0))
    assert all(len(set(folds[groups == group])) == 1 for group in range(30))
    assert all(set(folds[labels == label]) == set(range(5)) for label in range(6))


def test_look_alike_scenes_expose_a_candidate_that_only_knows_backgrounds():
    scenes = np.repeat(np.arange(20), 10)
    labels = scenes % 2
    rng = np.random.default_rng(0)
    background = rng.normal(size=(20, 200))[scenes] + 0.2 * rng.normal(size=(200, 200))
    features = table(background=background, motion=blobs(labels, 0.5, 1))
    clips = [Clip(f"{row}", (f"{label}",), f"{row}", ()) for row, label in enumerate(labels)]
    found = group_by_scene(clips, background)
    assert len(set(zip(found, scenes, strict=True))) == len(set(found)) == 20
    assert fit(features, labels).candidates["background", "mean"].accuracy == 100
    assert fit(features, labels, found).candidates["motion", "mean"].share > 0.7


def test_of_two_equal_encoders_the_dear_one_is_dropped_and_not_needed():
    labels = np.arange(150) % 3
    rows = blobs(labels, 0.4, 0)
    fitted = fit(table(cheap=rows, dear=rows), labels, costs={"cheap": 1, "dear": 9})
    assert fitted.heads.encoders == ["cheap"]
    assert fitted.candidates["dear", "mean"].share == 0
    assert fitted.heads.probabilities(table(cheap=rows)).shape == (150, 3)


def test_encoders_that_complement_each_other_are_kept_and_noise_is_not():
    labels = np.arange(200) % 4
    features = table(
        a=blobs(labels % 2, 0.6, 0), b=blobs(labels // 2, 0.6, 1), noise=blobs(labels, 0, 2)
    )
    assert fit(features, labels).heads.encoders == ["a", "b"]


@pytest.mark.parametrize("signal", [0, 0.25, 0.5])
def test_confidence_and_out_of_fold_accuracy_hold_on_new_clips(signal):
    labels, new = np.arange(300) % 3, np.arange(3000) % 3
    fitted = fit(table(a=blobs(labels, signal, 0)), labels)
    probabilities = fitted.heads.probabilities(table(a=blobs(new, signal, 1)))
    accuracy = np.mean(probabilities.argmax(1) == new)
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)
    assert np.mean(fitted.out_of_fold.argmax(1) == labels) == pytest.approx(accuracy, abs=0.08)


def test_balance_finds_more_of_a_rare_class():
    labels, rare = np.repeat([0, 1], [190, 10]), np.ones(500, int)
    features, new = table(a=blobs(labels, 0.5, 0)), table(a=blobs(rare, 0.5, 1))
    plain, balanced = (
        fit(features, labels, balance=balance).heads.probabilities(new).argmax(1).mean()
        for balance in (False, True)
    )
    assert balanced > max(plain, 0.7)


def test_five_clips_a_class_suffice_and_give_no_certainty():
    labels, new = np.arange(15) % 3, np.arange(300) % 3
    heads = fit(table(a=blobs(labels, 1.5, 0)), labels).heads
    probabilities = heads.probabilities(table(a=blobs(new, 1.5, 1)))
    assert np.mean(probabilities.argmax(1) == new) > 0.95
    assert 0.7 < probabilities.max(1).mean() < 0.99


def test_classes_with_one_source_one_clip_or_none():
    labels = np.repeat([0, 1, 3], [10, 10, 1])
    groups = np.array([*range(10), *[10] * 10, 11])
    features = table(a=blobs(labels, 2, 0))
    fitted = fit(features, labels, groups, classes=5)
    assert (fitted.out_of_fold.argmax(1) == labels)[:20].all()
    assert not fitted.heads.probabilities(features)[:, [2, 4]].any()


def test_constant_features_give_the_prior():
    labels, features = np.repeat([0, 1], [15, 5]), table(a=np.ones((20, 4)))
    probabilities = fit(features, labels).heads.probabilities(features)
    np.testing.assert_allclose(probabilities, [[0.75, 0.25]] * 20, atol=1e-6)


def test_a_clip_unlike_all_is_unknown():
    labels = np.arange(120) % 3
    heads = fit(table(a=blobs(labels, 2, 0)), labels).heads
    assert heads.is_unknown(table(a=blobs(labels, 2, 1))).mean() < 0.05
    assert heads.is_unknown(table(a=blobs(labels + 3, 2, 2))).mean() > 0.95


def test_heads_survive_their_file(tmp_path):
    labels = np.arange(40) % 2
    features = {"owner/model": {"mean": blobs(labels, 0.5, 0), "std": blobs(labels, 0.5, 1)}}
    heads = fit(features, labels).heads
    heads.write(RunFolder(tmp_path))
    loaded = LinearHeads.read(RunFolder(tmp_path))
    np.testing.assert_allclose(
        loaded.probabilities(features), heads.probabilities(features), atol=1e-5
    )
    assert loaded.unknown_distance == pytest.approx(heads.unknown_distance)


def test_applying_heads_imports_only_numpy():
    heavy = "{'torch', 'scipy', 'sklearn'} & set(sys.modules)"
    code = f"import sys, actionmill.models.auto; assert not {heavy}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_input_is_explained():
    labels = np.arange(10) % 2
    with pytest.raises(InputError, match="at least two classes with two clips"):
        fit(table(a=np.ones((10, 3))), np.zeros(10, int))
    with pytest.raises(ValueError, match="'mean' features of a must be finite"):
        fit(table(a=np.full((10, 3), np.nan)), labels)
    with pytest.raises(ValueError, match="features and a cost"):
        fit(table(a=np.ones((10, 3))), labels, costs={"b": 1})


@pytest.mark.parametrize("width", [5, 40])
def test_leaving_one_out_equals_refitting_without_each_clip(width):
    features, labels = np.random.default_rng(0).normal(size=(20, width)), np.arange(20) % 3
    ridge = Ridge(0.3 * width, fit_intercept=False)
    expected = cross_val_predict(ridge, features, np.eye(3)[labels] - 1 / 3, cv=20)
    assert score_leaving_one_out(features, labels, 3, 0.3) == pytest.approx(expected)
