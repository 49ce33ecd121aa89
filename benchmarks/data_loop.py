"""Simulates wrong labels and labelling rounds: `python -m benchmarks.data_loop DATASET...`.

Run it in a project in which `auto` has cached those datasets' features.
"""

import sys
from pathlib import Path

import numpy as np

from actionmill.datasets.clips import TEST, TRAIN, VAL
from actionmill.datasets.index import Index
from actionmill.inference.search import choose_to_label
from actionmill.inputs.feature_table import read_features
from actionmill.inputs.targets import class_numbers
from actionmill.models.catalog import Catalog
from actionmill.training.suspects import judge_labels, rank_suspect_labels
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.experiment import ExperimentPlan
from actionmill.workflow.stages.fit_heads import Folds

SEEDS = range(10)
FIRST_PER_CLASS, ROUNDS, PER_ROUND = 3, 4, 20


class Dataset:
    """The first split's clips."""

    def __init__(self, name: str) -> None:
        catalog = Catalog()
        plan = ExperimentPlan(DatasetPlan(name, catalog.params, frozenset()), "auto", catalog)
        index, self.model = Index.read(Path(plan.index.target)), plan.model
        self.clips, tested = index.select(1, [TRAIN, VAL]), index.select(1, [TEST])
        self.features, self.test_features = (
            read_features(plan.shards, each)[0] for each in (self.clips, tested)
        )
        self.labels, self.test_labels = (
            class_numbers(each, index.classes) for each in (self.clips, tested)
        )
        self.classes = len(index.classes)

    def fit(self, rows, labels):
        features = {
            name: {p: table[rows] for p, table in each.items()}
            for name, each in self.features.items()
        }
        return Folds(self.model, [self.clips[row] for row in rows], features).fit(
            labels, self.classes
        )


def wrong_labels_found(data: Dataset, seed: int) -> float:
    """Percent of a tenth of the labels, changed at random, that are among the first 15% listed."""
    rng, labels, count = np.random.default_rng(seed), data.labels.copy(), len(data.labels)
    changed = rng.permutation(count)[: round(0.1 * count)]
    labels[changed] = (labels[changed] + rng.integers(1, data.classes, len(changed))) % data.classes
    judged = judge_labels(data.fit(np.arange(count), labels), data.features, labels)
    ranked = rank_suspect_labels(judged, labels)
    return 100 * np.isin(changed, ranked[: round(0.15 * count)]).mean()


def accuracy_by_round(data: Dataset, seed: int, *, suggested: bool) -> list[float]:
    rng, scores = np.random.default_rng(seed), []
    by_class = (rng.permutation(np.flatnonzero(data.labels == n)) for n in range(data.classes))
    rows = np.concatenate([each[:FIRST_PER_CLASS] for each in by_class])
    for _ in range(ROUNDS + 1):
        heads = data.fit(rows, data.labels[rows]).heads
        scores.append(
            100 * np.mean(heads.probabilities(data.test_features).argmax(1) == data.test_labels)
        )
        rest = rng.permutation(np.setdiff1d(np.arange(len(data.labels)), rows))
        if suggested:
            judged = heads.probabilities(data.features)[rest], heads.embed(data.features)[rest]
            rest = rest[choose_to_label(*judged, PER_ROUND)]
        rows = np.r_[rows, rest[:PER_ROUND]]
    return scores


if __name__ == "__main__":
    for name in sys.argv[1:]:
        data = Dataset(name)
        found = [wrong_labels_found(data, seed) for seed in SEEDS]
        print(
            f"{name}: {np.mean(found):.1f}% of the wrong labels found, at least {min(found):.0f}%"
        )
        for title, suggested in ("random", False), ("suggest", True):
            runs = np.array([accuracy_by_round(data, s, suggested=suggested) for s in SEEDS])
            errors = runs.std(0, ddof=1) / len(runs) ** 0.5
            cells = (f"{mean:.1f} ± {e:.1f}" for mean, e in zip(runs.mean(0), errors, strict=True))
            print(f"| `{name}` | {title} | {' | '.join(cells)} |", flush=True)
