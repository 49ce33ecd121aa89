import json
import typing
from dataclasses import asdict

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from actionmill.config.settings import Fusion
from actionmill.evaluation import learned_fusion
from actionmill.evaluation.fusion import FittedFusion, fit_fusion
from actionmill.evaluation.scores import Scores


def scores(seed, videos=300, classes=4, skills=(1.5, 1.5)):
    """Two pathways that err independently, and are too sure of themselves."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=videos)

    def pathway(skill, clips):
        logits = skill * np.eye(classes)[labels] + rng.normal(size=(videos, classes))
        views = logits[:, None, None] + 0.1 * rng.normal(size=(videos, clips, 3, classes))
        return torch.tensor(3 * views).softmax(-1).numpy()

    return Scores([], labels, {"spatial": pathway(skills[0], 1), "temporal": pathway(skills[1], 5)})


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", typing.get_args(Fusion))
def test_every_fusion_beats_each_pathway_alone(kind, classes):
    test = scores(1, 2000, classes)
    stored = json.dumps(asdict(fit_fusion(kind, scores(0, classes=classes))))
    fused = FittedFusion(**json.loads(stored)).fuse(test)
    assert fused.sum(1) == pytest.approx(1)
    alone = (test.by_pathway().argmax(2) == test.labels).mean(1)
    assert (fused.argmax(1) == test.labels).mean() > alone.max() + 0.02


def test_weighted_fusion_leans_to_the_better_pathway():
    assert fit_fusion("weighted", scores(0, skills=(0, 2))).stream_weights["temporal"] >= 0.6


@pytest.mark.parametrize("best", range(3))
def test_weighted_fusion_uses_every_pathway(best):
    given = scores(0, skills=(0, 3))
    pathways = {name: scores(1 + n).pathways["spatial"] for n, name in enumerate("abc")}
    pathways["abc"[best]] = given.pathways["temporal"]
    held = Scores([], given.labels, pathways)
    fusion = fit_fusion("weighted", held)
    assert max(fusion.stream_weights, key=fusion.stream_weights.get) == "abc"[best]
    assert sum(fusion.stream_weights.values()) == pytest.approx(1, abs=1e-5)
    assert (fusion.fuse(held).argmax(1) == held.labels).mean() > 0.9


def test_calibration_lowers_the_loss_and_keeps_the_ranking():
    validation, test = (scores(seed, 1000, skills=(0.5, 0.5)) for seed in (0, 1))
    raw, calibrated = (fit_fusion("average", held).fuse(test) for held in (None, validation))
    assert log_loss(test.labels, calibrated) < log_loss(test.labels, raw) - 0.05
    assert np.array_equal(raw.argsort(), calibrated.argsort())


def test_fitted_fusion_finds_the_powers_that_made_the_labels():
    rng = np.random.default_rng(0)
    pathways = {name: rng.dirichlet(np.ones(4), (4000, 1, 1)) for name in ("rgb", "flow")}
    truth = (pathways["rgb"] ** 0.3 * pathways["flow"] ** 2)[:, 0, 0]
    truth /= truth.sum(1, keepdims=True)
    known = Scores([], np.array([rng.choice(4, p=row) for row in truth]), pathways)
    fusion = fit_fusion("fitted", known)
    assert fusion.stream_weights == pytest.approx({"rgb": 0.3, "flow": 2}, abs=0.15)
    assert np.abs(fusion.fuse(known) - truth).mean() < 0.01


def test_bilinear_fusion_is_a_linear_svm_on_the_outer_product():
    def outer(each):
        return np.sqrt(np.einsum("vi,vj->vij", *each.by_pathway())).reshape(len(each.labels), -1)

    validation, test = scores(0), scores(1)
    plain = OneVsRestClassifier(SVC(kernel="linear")).fit(outer(validation), validation.labels)
    found = fit_fusion("bilinear", validation).fuse(test).argmax(1)
    assert (found == plain.predict(outer(test))).mean() > 0.99


def test_convolution_fusion_is_a_convolution_and_a_mean():
    given, kernel = scores(0, 5), torch.randn(4, 8, 3, 3, dtype=torch.float64)
    grid = np.concatenate(np.broadcast_arrays(*given.pathways.values()), axis=-1)
    convolved = torch.conv2d(torch.tensor(grid).movedim(-1, 1), kernel, padding=1)
    found = learned_fusion.shifted_means(given) @ kernel.permute(2, 3, 1, 0).flatten(0, 2).numpy()
    assert found == pytest.approx(convolved.mean((2, 3)).numpy())
