"""Fits `auto` on clips with several labels: one yes-or-no classifier for each class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from actionmill.errors import InputError
from actionmill.models.auto import Head, LinearHeads
from actionmill.training.folds import Integers
from actionmill.training.heads import Candidate, CandidateResult, HeadsFit

_SURE = 10.0  # the logit of a class that nearly all clips have, or nearly none


def fit_each_class(fit: Callable[[Integers], HeadsFit], targets: NDArray[np.bool_]) -> HeadsFit:
    """`fit` takes labels of 0 and 1, and `targets` is (clips, classes)."""
    positives = targets.sum(0)
    can_learn = np.minimum(positives, len(targets) - positives) >= 2
    if not can_learn.any():
        raise InputError(
            "Training needs a class that two clips have, and two lack. Add labelled clips."
        )
    fits = {int(n): fit(targets[:, n].astype(np.intp)) for n in np.flatnonzero(can_learn)}
    bias = np.where(2 * positives > len(targets), _SURE, -_SURE)
    out_of_fold = np.tile(bias > 0, (len(targets), 1)).astype(float)
    heads: dict[Candidate, Head] = {}
    for number, each in fits.items():
        bias[number], out_of_fold[:, number] = np.diff(each.heads.bias)[0], each.out_of_fold[:, 1]
        for name, head in each.heads.heads.items():
            empty = replace(head, weight=np.zeros((len(head.weight), len(bias))))
            heads.setdefault(name, empty).weight[:, number] = np.diff(head.weight)[:, 0]
    results = {
        name: CandidateResult(
            *np.mean([each.candidates[name] for each in fits.values()], 0).tolist()
        )
        for name in next(iter(fits.values())).candidates
    }
    # A clip of no known class just gets no label, so none is called unknown.
    return HeadsFit(LinearHeads(heads, bias, np.inf, is_multi_label=True), out_of_fold, results)
