"""Whether two models differ by more than chance. Clips of one source count as one witness."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_DRAWS = 10_000
_EXACT_UP_TO = 13  # sources; their sign patterns are then fewer than the draws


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
