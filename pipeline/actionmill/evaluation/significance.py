"""Confidence intervals and paired tests.

Clips from the same source are not independent, so whole sources are resampled, never single clips.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

_PERMUTATIONS = 10_000
_EXACT_UP_TO = 13  # sources; their sign patterns are then fewer than the permutations
_RESAMPLES = 2_000
_TAIL = 0.025


def accuracy_interval(
    hits: ArrayLike, sources: ArrayLike, splits: ArrayLike
) -> tuple[float, float] | None:
    """The 95% interval of top-1's mean over the splits, in percent; None for a single source.

    Each argument has one entry per test clip. This is a percentile bootstrap of the sources, in
    which a sampled source brings its clips of every split.
    """
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (sources, splits))
    right, tested = totals = np.zeros((2, rows.max() + 1, columns.max() + 1))
    np.add.at(right, (rows, columns), np.asarray(hits, float))
    np.add.at(tested, (rows, columns), 1)
    count = len(tested)
    if count == 1:
        return None
    # If all clips are right or all are wrong, the bootstrap gives an interval of zero width.
    # The Clopper-Pearson interval over the sources is used instead.
    bound = 100 * _TAIL ** (1 / count)
    if not right.any():
        return 0.0, 100 - bound
    if (right == tested).all():
        return bound, 100.0

    def top1(sample: NDArray[np.int64]) -> float:
        right, tested = np.bincount(sample, minlength=count) @ totals
        return np.mean(right[tested > 0] / tested[tested > 0])

    rng = np.random.default_rng(0)
    low, high = stats.bootstrap(
        [range(count)], top1, n_resamples=_RESAMPLES, batch=1, method="percentile", random_state=rng
    ).confidence_interval
    return float(100 * low), float(100 * high)


def widen_by_seeds(interval: tuple[float, float], scores: Sequence[float]) -> tuple[float, float]:
    """Adds the variance between seeds to the interval of the mean of their `scores`, in percent.

    Student's 95% margin of that mean is added in quadrature to each half of the interval.
    """
    mean, margin = np.mean(scores), stats.t.ppf(1 - _TAIL, len(scores) - 1) * stats.sem(scores)
    below, above = np.hypot(np.subtract(interval, mean), margin)
    return float(max(0, mean - below)), float(min(100, mean + above))


def sign_flip_p(differences: ArrayLike, sources: ArrayLike) -> float:
    """The two-sided p-value of a paired permutation test on two models' per-clip differences.

    All differences of one source change sign together.
    """
    totals = np.bincount(np.unique(sources, return_inverse=True)[1], np.asarray(differences))
    totals = totals[np.abs(totals) > 1e-12]
    observed = abs(totals.sum()) - 1e-9
    if len(totals) <= _EXACT_UP_TO:
        signs = 2 * (np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals)) & 1) - 1
        return float(np.mean(np.abs(signs @ totals) >= observed))
    # Sources with equal totals are exchangeable, so only their number of plus signs is sampled.
    sizes, counts = np.unique(np.abs(totals).round(12), return_counts=True)
    pluses = np.random.default_rng(0).binomial(counts, 0.5, (_PERMUTATIONS, len(counts)))
    as_large = np.sum(np.abs((2 * pluses - counts) @ sizes) >= observed)
    return float((1 + as_large) / (1 + _PERMUTATIONS))


def paired_t_p(differences: ArrayLike) -> float | None:
    """The p-value of a paired t-test on one difference per run; None for a single run."""
    values = np.asarray(differences, float)
    if len(values) < 2:
        return None
    if values.std() < 1e-12:  # the t statistic is undefined
        return float(abs(values.mean()) < 1e-12)
    return float(stats.ttest_1samp(values, 0).pvalue)


def holm(p_values: Sequence[float]) -> NDArray[np.float64]:
    """Holm's correction for multiple comparisons. The p-values keep their order."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)]
