import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from actionmill.evaluation import metrics, significance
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


def test_equal_scores_are_not_counted_as_right():
    assert metrics.top_k(np.full((4, 4), 0.25), np.arange(4), 1) == 25


def test_pathways_weigh_alike_whatever_their_number_of_views(tmp_path):
    pathways = {"one": np.tile([1.0, 0], (1, 1, 3, 1)), "ten": np.tile([0.2, 0.8], (1, 10, 3, 1))}
    write_scores(tmp_path / "s.npz", {"test": Scores(["ü/x.mp4"], np.array([1]), pathways)})
    scores = read_scores(tmp_path / "s.npz", "test")
    assert scores.clips == ["ü/x.mp4"]
    assert scores.fused()[0] == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(("sources", "tolerance"), [(3, 1e-9), (12, 1e-9), (200, 0.025)])
def test_paired_tests_agree_with_scipy(sources, tolerance):
    rng = np.random.default_rng(sources)
    differences = rng.choice([-1, 0, 1], (sources, 4), p=[0.18, 0.6, 0.22])
    totals = differences.sum(1)
    expected = scipy.stats.permutation_test(
        [totals], np.sum, permutation_type="samples", random_state=0
    )
    found = significance.sign_flip_p(differences.ravel(), np.arange(sources).repeat(4))
    assert found == pytest.approx(expected.pvalue, abs=tolerance)
    expected = scipy.stats.ttest_rel(totals, np.zeros(sources))
    assert significance.paired_t_p(totals) == pytest.approx(expected.pvalue)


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
    found = metrics.per_class(predicted, labels, 6)
    expected = sklearn.metrics.precision_recall_fscore_support(labels, predicted, zero_division=0)
    assert np.array(list(found.values())) / 100 == pytest.approx(np.array(expected[:3]))
    bins = metrics.calibration(confidence, predicted == labels)
    right, claimed = calibration_curve(predicted == labels, confidence, n_bins=10)
    assert bins.accuracy == pytest.approx(100 * right)
    assert bins.confidence == pytest.approx(100 * claimed)
    assert bins.error == pytest.approx(100 * bins.clips @ abs(right - claimed) / 500)


def test_interval_agrees_with_scipys_bootstrap_of_sources():
    rng = np.random.default_rng(0)
    sources = rng.integers(60, size=900)
    splits, hits = rng.integers(3, size=900), rng.random(900) < rng.beta(1, 0.5, 60)[sources]

    def top1(drawn):
        weights = np.bincount(drawn, minlength=60)[sources]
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
