"""Folds of the training clips that hold whole sources, or scenes that look alike, apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip
from actionmill.datasets.splits.random_split import assign_folds

Integers = NDArray[np.intp]

_FOLDS = 5
_CLIPS_PER_SCENE = 10
_LEAST_SCENES_PER_CLASS = 3
_MOST_SOURCES_FOR_WARD = 5000  # its memory grows with their square


def group_by_scene(clips: Sequence[Clip], appearance: NDArray[np.floating] | None) -> Integers:
    """Each clip's scene, from 0. `appearance` holds a feature vector for each clip.

    Where near-identical scenes fall into two folds, features that only describe the background
    look far better than they are. So sources that nobody named are joined by their appearance.
    """
    _, sources, sizes = np.unique([c.group for c in clips], return_inverse=True, return_counts=True)
    wanted = max(
        len(clips) // _CLIPS_PER_SCENE, _LEAST_SCENES_PER_CLASS * len({c.stratum for c in clips})
    )
    # A source that was found goes by the name of one of its clips.
    are_found = not {clip.name for clip in clips}.isdisjoint(clip.group for clip in clips)
    if appearance is None or not are_found or len(sizes) <= wanted:
        return sources
    standard = (appearance - appearance.mean(0)) / np.maximum(appearance.std(0), 1e-12)
    means = np.zeros((len(sizes), appearance.shape[1]))
    np.add.at(means, sources, standard / sizes[sources, None])
    if len(sizes) > _MOST_SOURCES_FOR_WARD:
        from sklearn.cluster import BisectingKMeans

        return BisectingKMeans(wanted, random_state=0).fit_predict(means)[sources]
    from scipy.cluster.hierarchy import fcluster, ward  # which loads far sooner than scikit-learn

    return fcluster(ward(means), wanted, "maxclust")[sources] - 1


def scene_folds(
    clips: Sequence[Clip], appearance: NDArray[np.float64] | None, count: int
) -> NDArray[np.int64]:
    """Each clip's fold, from 0. The same clips always get the same folds."""
    scenes = group_by_scene(clips, appearance)
    members = [np.flatnonzero(scenes == scene).tolist() for scene in np.unique(scenes)]
    return np.array(assign_folds(clips, members, count))


def lone_classes(groups: Integers, labels: Integers) -> list[int]:
    """The classes whose clips all lie in one group."""
    return [int(label) for label in np.unique(labels) if len(set(groups[labels == label])) == 1]


def split_lone_groups(groups: Integers, labels: Integers, parts: Integers) -> Integers:
    """Groups by `parts` the clips of a class that has one group: no fold could learn it."""
    lone = np.isin(labels, lone_classes(groups, labels))
    return np.unique(np.where(lone, groups.max() + 1 + parts, groups), return_inverse=True)[1]


def random_folds(groups: Integers, labels: Integers, rng: np.random.Generator) -> Integers:
    """Each clip's fold (N,). Groups, numbered from 0, stay whole, and classes are spread evenly."""
    shares = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])
    filled = np.zeros((_FOLDS, shares.shape[1]))
    fold_of_group = np.zeros(len(shares), np.intp)
    # Large groups go first, roughly, so that small ones even out the folds and seeds still differ.
    for group in np.argsort(-shares.sum(1) * rng.uniform(0.3, 1, len(shares))):
        fold = np.lexsort([filled.sum(1), filled @ shares[group]])[0]
        fold_of_group[group] = fold
        filled[fold] += shares[group]
    return fold_of_group[groups]
