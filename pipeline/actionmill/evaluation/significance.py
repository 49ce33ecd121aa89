"""How much of a score or a lead is chance. Clips of one source count as one witness."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_DRAWS = 10_000
_EXACT_UP_TO = 13  # sources; their sign patterns are then fewer than the draws
_RESAMPLES = 2_000
_TAIL = 0.025


def accuracy_interval(
    hits: ArrayLike, sources: ArrayLike, splits: ArrayLike
) -> tuple[float, float] | None:
    """The 95% interval of top-1's mean over the splits, in percent; None for a single source.

    A percentile bootstrap of the sources. One that is tested in several splits is drawn for all.
    """
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (sources, splits))
    right, tested = totals = np.zeros((2, rows.max() + 1, columns.max() + 1))
    np.add.at(right, (rows, columns), np.asarray(hits, float))
    np.add.at(tested, (rows, columns), 1)
    count = len(tested)
    if count == 1:
        return None
    # With every clip right or every one wrong, resamples all agree. Clopper and Pearson's bound
    # on the sources does not pass that for certainty.
    bound = 100 * _TAIL ** (1 / count)
    if not right.any():
        return 0.0, 100 - bound
    if (right == tested).all():
        return bound, 100.0
    rng, scores = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        drawn_right, drawn_tested = drawn @ totals
        scores.append(np.mean(drawn_right[drawn_tested > 0] / drawn_tested[drawn_tested > 0]))
    low, high = 100 * np.quantile(scores, [_TAIL, 1 - _TAIL])
    return float(low), float(high)


def widened_by_seeds(interval: tuple[float, float], scores: Sequence[float]) -> tuple[float, float]:
    """Adds the luck of training to the interval of the mean of several seeds' `scores`.

    Student's 95% margin of that mean joins each half of the interval as an independent error.
    """
    from scipy.stats import sem, t

    mean, margin = np.mean(scores), t.ppf(1 - _TAIL, len(scores) - 1) * sem(scores)
    below, above = np.hypot(np.subtract(interval, mean), margin)
    return float(max(0, mean - below)), float(min(100, mean + above))


def sign_flip_p(differences: ArrayLike, sources: Sequence[str]) -> float:
    """Two-sided: how often the summed difference is as large when sources swap models at random."""
    totals = np.bincount(np.unique(sources, return_inverse=True)[1], np.asarray(differences))
    totals = totals[np.abs(totals) > 1e-12]
    observed = abs(totals.sum()) - 1e-9
    if len(totals) <= _EXACT_UP_TO:
        signs = 2 * (np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals)) & 1) - 1
        return float(np.mean(np.abs(signs @ totals) >= observed))
    # Sources with equal totals are exchangeable, so only their number of plus signs is drawn.
    sizes, counts = np.unique(np.abs(totals).round(12), return_counts=True)
    pluses = np.random.default_rng(0).binomial(counts, 0.5, (_DRAWS, len(counts)))
    return float((1 + np.sum(np.abs((2 * pluses - counts) @ sizes) >= observed)) / (1 + _DRAWS))


def paired_t_p(differences: ArrayLike) -> float | None:
    """The paired t-test over runs; None for a single run."""
    from scipy.special import stdtr

    values = np.asarray(differences, float)
    if len(values) < 2:
        return None
    error = values.std(ddof=1) / np.sqrt(len(values))
    if error < 1e-12:
        return float(abs(values.mean()) < 1e-12)
    return float(2 * stdtr(len(values) - 1, -abs(values.mean()) / error))


def holm(p_values: Sequence[float]) -> NDArray[np.float64]:
    """Corrects for asking several questions of one table."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)]
