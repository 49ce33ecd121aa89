"""Scores `auto` on one split's test clips, from their cached features."""

import numpy as np

from actionmill.datasets.clips import TEST
from actionmill.datasets.index import Index
from actionmill.datasets.manifest import K_FOLD
from actionmill.evaluation.scores import Scores, write_scores
from actionmill.inputs.feature_table import read_features
from actionmill.inputs.targets import targets_of
from actionmill.models.auto import LinearHeads
from actionmill.models.model_settings import AUTO
from actionmill.workflow.jobs import Context, ScoreHeadsJob
from actionmill.workflow.stages.common import require_clips


def run(job: ScoreHeadsJob, context: Context) -> None:
    index, heads = Index.read(job.index_path), LinearHeads.read(job.folder)
    if index.protocol in K_FOLD and not index.select(job.split, [TEST]):
        write_scores(job.folder.scores, {})  # there are fewer sources than folds
        return
    clips = require_clips(index, job.split, TEST)
    features, _ = read_features({name: job.shards[name] for name in heads.encoders}, clips)
    one_view = heads.probabilities(features).astype(np.float32)[:, None, None]
    names, labels = [clip.name for clip in clips], targets_of(clips, index)
    write_scores(job.folder.scores, {TEST: Scores(names, labels, {AUTO: one_view})})
