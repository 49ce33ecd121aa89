"""Out-of-fold predictions of each pathway on the training clips, to weigh the pathways by."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import softmax

from actionmill.config.settings import Testing
from actionmill.datasets.clips import Clip
from actionmill.evaluation.scorer import Scorer
from actionmill.evaluation.scores import Probabilities, Scores
from actionmill.inputs.loading import InputReader
from actionmill.inputs.targets import class_numbers
from actionmill.models.network import Network
from actionmill.runtime.devices import Hardware
from actionmill.storage.files import digest
from actionmill.training.folds import scene_folds
from actionmill.training.probe import Features, fit_probe

log = logging.getLogger(__name__)

_FOLDS = 2  # each trains on half of the clips, so together they cost one more training
_MOST_CLIPS = 2000  # enough for a few weights
_VIEWS = Testing(clips=5, crops=1, enlarge=1)


def out_of_fold_scores(
    network: Network,
    train: Callable[[Network, list[Clip], str], object],
    *,
    reader: InputReader,
    clips: Sequence[Clip],
    classes: Sequence[str],
    features: Mapping[str, Features],
    balance: bool,
    hardware: Hardware,
) -> Scores | None:
    """Scores each clip with a copy of the untrained `network` that never saw its scene.

    `train` trains a network on clips, under a name for its checkpoint, and `features` are those of
    the frozen pathways. None if the sources are too few.
    """
    by_source = sorted(range(len(clips)), key=lambda row: digest(clips[row].group))
    rows = np.sort(by_source[:_MOST_CLIPS])
    appearance = np.hstack(list(features.values()))[rows] if features else None
    folds = scene_folds([clips[row] for row in rows], appearance, _FOLDS)
    labels, scored = class_numbers(clips, classes), []
    parts: dict[str, list[Probabilities]] = {name: [] for name in network.pathways}
    for fold in range(_FOLDS):
        seen, unseen = rows[folds != fold], rows[folds == fold]
        unseen = unseen[np.isin(labels[unseen], labels[seen])]  # a missing class tells nothing
        if len(set(labels[seen])) < 2 or not len(unseen):
            continue
        log.info("weighing the streams: fold %d of %d", fold + 1, _FOLDS)
        scored += unseen.tolist()
        for name, each in features.items():
            weight, bias = fit_probe(each[seen], labels[seen], len(classes), balance=balance)
            parts[name].append(softmax(each[unseen] @ weight.T + bias, axis=1))
        frozen = {id(each): each for each in network.pathways_where(frozen=True).values()}
        student = copy.deepcopy(network, frozen)
        if learning := student.pathways_where(frozen=False):
            train(student, [clips[row] for row in seen], f"fold{fold}")
            scorer = Scorer(learning, reader, _VIEWS, hardware)
            scores = scorer.scores([clips[row] for row in unseen], classes)
            for name in learning:
                parts[name].append(scores.of(name))
    if not scored:
        return None
    pathways = {name: np.concatenate(each)[:, None, None] for name, each in parts.items()}
    return Scores([clips[row].name for row in scored], labels[scored], pathways)
