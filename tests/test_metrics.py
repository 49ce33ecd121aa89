import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from actionmill.evaluation import metrics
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
