"""Folds of the training clips that hold whole sources, or scenes that look alike, apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from actionmill.datasets.clips import Clip
from actionmill.datasets.splits.random_split import assign_folds

_CLIPS_PER_SCENE = 10
_LEAST_SCENES_PER_CLASS = 3


def scene_folds(
    clips: Sequence[Clip], appearance: NDArray[np.float64] | None, count: int
) -> NDArray[np.int64]:
    """Each clip's fold, from 0. `appearance` holds a feature vector for each clip.

    Where near-identical scenes fall into two folds, a stream that has only learned backgrounds
    looks far better than it is. So sources that nobody named are joined by their appearance.
    """
    _, scenes = np.unique([clip.group for clip in clips], return_inverse=True)
    wanted = max(
        len(clips) // _CLIPS_PER_SCENE, _LEAST_SCENES_PER_CLASS * len({c.label for c in clips})
    )
    # A source that was found goes by the name of one of its clips.
    are_found = not {clip.name for clip in clips}.isdisjoint(clip.group for clip in clips)
    if appearance is not None and are_found and scenes.max() >= wanted:
        from sklearn.cluster import AgglomerativeClustering
        from sklearn.preprocessing import scale

        standard = scale(appearance)
        means = [standard[scenes == scene].mean(0) for scene in range(scenes.max() + 1)]
        scenes = AgglomerativeClustering(wanted).fit_predict(means)[scenes]
    members = [np.flatnonzero(scenes == scene).tolist() for scene in np.unique(scenes)]
    return np.array(assign_folds(clips, members, count))
