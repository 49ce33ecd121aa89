import subprocess
import sys

import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from actionmill.errors import InputError
from actionmill.evaluation import metrics, significance
from actionmill.evaluation.fusion import fit_powers
from actionmill.evaluation.scores import Scores, read_scores, write_scores


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(1, 50), st.integers(6, 12), st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(videos, classes, seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.dirichlet(np.ones(classes), videos), rng.integers(classes, size=videos)
    for k in (1, 5):
        expected = sklearn.metrics.top_k_accuracy_score(labels, scores, k=k, labels=range(classes))
        assert metrics.top_k(scores, labels, k) == pytest.approx(100 * expected)
    expected = sklearn.metrics.balanced_accuracy_score(labels, scores.argmax(1))
    assert metrics.mean_class_accuracy(scores, labels) == pytest.approx(100 * expected)
    *expected, _ = sklearn.metrics.precision_recall_fscore_support(
        labels, scores.argmax(1), average="macro", zero_division=0
    )
    found = metrics.macro_averages(scores, labels)
    assert [found[name] / 100 for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    expected = sklearn.metrics.log_loss(labels, scores, labels=range(classes))
    assert metrics.log_loss(scores, labels) == pytest.approx(expected)


def test_precision_recall_and_f1_on_a_worked_example():
    # Class 2 is never predicted, 3 is never true, and 4 is neither.
    labels, predicted = np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 1, 3])
    found = metrics.per_class(predicted, labels, 5)
    assert found["precision"] == pytest.approx([100, 50, 0, 0, 0])
    assert found["recall"] == pytest.approx([200 / 3, 100, 0, 0, 0])
    assert found["f1"] == pytest.approx([80, 200 / 3, 0, 0, 0])
    assert metrics.macro_averages(np.eye(5)[predicted], labels) == pytest.approx(
        {"precision": 150 / 4, "recall": 500 / 12, "f1": 440 / 12}
    )


# Two labels, one label, background and one label.
TARGETS = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]], bool)
PROBABILITIES = np.array([[0.6, 0.9, 0.1], [0.7, 0.4, 0.1], [0.1, 0.2, 0.8], [0.1, 0.2, 0.9]])


def test_metrics_accept_several_labels_and_background():
    found = [metrics.top_k(PROBABILITIES, TARGETS, k) for k in (1, 2)]
    assert found == pytest.approx([200 / 3, 100])
    assert np.isnan(metrics.top_k(PROBABILITIES[2:3], TARGETS[2:3], 1))
    by_class = metrics.per_class(PROBABILITIES > 0.5, TARGETS, 3)
    assert by_class["precision"].tolist() == [50, 100, 50]
    assert by_class["recall"].tolist() == [100, 50, 100]
    assert metrics.macro_averages(PROBABILITIES, TARGETS) == pytest.approx(
        {"precision": 200 / 3, "recall": 250 / 3, "f1": 200 / 3}
    )


def test_one_class_against_background():
    assert metrics.macro_averages(PROBABILITIES[:, :1], TARGETS[:, :1]) == pytest.approx(
        {"precision": 50, "recall": 100, "f1": 200 / 3}
    )


def test_scores_file_keeps_several_labels_and_background(tmp_path):
    pathways, labels = {"rgb": PROBABILITIES[:, None, None]}, np.array([0, 1, 2, 2])
    subsets = {"test": Scores([*"abcd"], TARGETS, pathways), "val": Scores([], labels, pathways)}
    write_scores(tmp_path / "s.npz", subsets)
    for subset, written in subsets.items():
        scores = read_scores(tmp_path / "s.npz", subset)
        assert scores.clips == written.clips
        np.testing.assert_array_equal(scores.targets, written.targets, strict=True)
        np.testing.assert_array_equal(scores.of("rgb"), PROBABILITIES, strict=True)
    with np.load(tmp_path / "s.npz") as arrays:
        assert arrays["format"] == 2


def test_single_label_scores_keep_format_1(tmp_path):
    old = {"format": 1, "test/clips": ["a"], "test/labels": [1], "test/pathways/p": [[[[0, 1.0]]]]}
    np.savez(tmp_path / "old.npz", **old)
    write_scores(tmp_path / "new.npz", {"test": read_scores(tmp_path / "old.npz", "test")})
    with np.load(tmp_path / "new.npz") as arrays:
        assert {key: array.tolist() for key, array in arrays.items()} == old
    np.savez(tmp_path / "future.npz", **old | {"format": 3})
    with pytest.raises(InputError, match=r"future\.npz has format version 3"):
        read_scores(tmp_path / "future.npz", "test")


def test_code_that_needs_one_label_per_clip_refuses_other_targets():
    assert Scores([], TARGETS[[1, 3]], {}).labels.tolist() == [1, 2]
    with pytest.raises(ValueError, match="2 clips have several labels or none"):
        fit_powers(Scores([], TARGETS, {"rgb": PROBABILITIES[:, None, None]}), balance=False)


def test_training_metrics_import_no_slow_library():
    code = (
        "import sys, numpy as np; from actionmill.evaluation import fusion, metrics as m\n"
        "given = np.eye(2), np.arange(2)\n"
        "m.top_k(*given, 1), m.log_loss(*given), m.mean_class_accuracy(*given)\n"
        "print(sorted({'pandas', 'scipy', 'sklearn'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_equal_scores_are_not_counted_as_right():
    assert metrics.top_k(np.full((4, 4), 0.25), np.arange(4), 1) == 25


def test_pathways_weigh_alike_whatever_their_number_of_views(tmp_path):
    pathways = {"one": np.tile([1.0, 0], (1, 1, 3, 1)), "ten": np.tile([0.2, 0.8], (1, 10, 3, 1))}
    write_scores(tmp_path / "s.npz", {"test": Scores(["ü/x.mp4"], np.array([1]), pathways)})
    scores = read_scores(tmp_path / "s.npz", "test")
    assert scores.clips == ["ü/x.mp4"]
    assert scores.fused()[0] == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(("sources", "tolerance"), [(3, 1e-9), (12, 1e-9), (200, 0.025)])
def test_sign_flip_test_agrees_with_scipy(sources, tolerance):
    rng = np.random.default_rng(sources)
    differences = rng.choice([-1, 0, 1], (sources, 4), p=[0.18, 0.6, 0.22])
    totals = differences.sum(1)
    expected = scipy.stats.permutation_test(
        [totals], np.sum, permutation_type="samples", random_state=0
    )
    found = significance.sign_flip_p(differences.ravel(), np.arange(sources).repeat(4))
    assert found == pytest.approx(expected.pvalue, abs=tolerance)


def test_paired_t_test_on_worked_examples():
    # With two degrees of freedom p = 1 - t / sqrt(t² + 2), and here t² = 12.
    assert significance.paired_t_p([1, 2, 3]) == pytest.approx(1 - (12 / 14) ** 0.5)
    assert [significance.paired_t_p(each) for each in ([2], [0, 0], [2, 2])] == [None, 1, 0]


def test_many_clips_of_one_source_prove_nothing():
    assert significance.sign_flip_p(np.ones(100), ["one"] * 100) == 1
    assert significance.sign_flip_p(np.ones(100), range(100)) < 0.001


def test_holms_correction():
    assert significance.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_confusion_and_calibration_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, labels = rng.dirichlet(np.full(6, 0.3), 500), rng.integers(5, size=500)
    predicted, confidence = scores.argmax(1), scores.max(1).round(2)
    expected = sklearn.metrics.confusion_matrix(labels, predicted, labels=range(6))
    assert (metrics.confusion(predicted, labels, 6) == expected).all()
    bins = metrics.calibration(confidence, predicted == labels)
    right, claimed = calibration_curve(predicted == labels, confidence, n_bins=10)
    assert bins.accuracy == pytest.approx(100 * right)
    assert bins.confidence == pytest.approx(100 * claimed)
    assert bins.error == pytest.approx(100 * bins.clips @ abs(right - claimed) / 500)


def test_interval_on_a_worked_example():
    # Four of eight sources are right, so a resample has Binomial(8, 1/2) right ones. At most one
    # is right with a chance of 3.5%, and none with 0.4%, so the 2.5% quantile is one of eight.
    hits, sources = np.arange(24) < 12, np.arange(24) // 3
    assert significance.accuracy_interval(hits, sources, [1] * 24) == (12.5, 87.5)


def test_interval_resamples_whole_sources_across_splits():
    rng = np.random.default_rng(0)
    sources = rng.integers(60, size=900)
    splits, hits = rng.integers(3, size=900), rng.random(900) < rng.beta(1, 0.5, 60)[sources]

    def top1(sample):
        weights = np.bincount(sample, minlength=60)[sources]
        return 100 * np.mean([np.average(hits, weights=weights * (splits == s)) for s in range(3)])

    expected = scipy.stats.bootstrap(
        [np.arange(60)], top1, n_resamples=3000, method="percentile", random_state=1
    )
    low, high = significance.accuracy_interval(hits, sources, splits)
    assert (low, high) == pytest.approx(expected.confidence_interval, abs=0.8)
    by_clip = significance.accuracy_interval(hits, range(900), splits)
    assert high - low > 2 * (by_clip[1] - by_clip[0])


@pytest.mark.parametrize("right", [0, 1])
def test_unanimous_clips_leave_room_for_doubt(right):
    expected = scipy.stats.binomtest(10 * right, 10).proportion_ci(method="exact")
    found = significance.accuracy_interval([right] * 50, np.arange(50) // 5, [1] * 50)
    assert found == pytest.approx(100 * np.array(expected))
    assert significance.accuracy_interval([0, 1], ["one"] * 2, [1, 1]) is None
