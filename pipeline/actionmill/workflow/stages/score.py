"""Scores one trained model on the clips that it was not trained on."""

import logging

from actionmill.datasets.clips import TEST, VAL
from actionmill.datasets.index import Index
from actionmill.errors import InputError
from actionmill.evaluation import metrics
from actionmill.evaluation.scorer import Scorer
from actionmill.evaluation.scores import write_scores
from actionmill.inputs.loading import ShardReader
from actionmill.models.saved import load_model
from actionmill.runtime import ranks
from actionmill.runtime.devices import set_up_job
from actionmill.workflow.jobs import Context, ScoreJob
from actionmill.workflow.stages.common import check_code, require_clips

log = logging.getLogger(__name__)


def run(job: ScoreJob, context: Context) -> None:
    model = job.model
    check_code(model, job.code)
    index = Index.read(job.index_path)
    network, card = load_model(job.folder)
    subsets = {
        subset: require_clips(index, job.split, subset)
        for subset in [VAL] * bool(card.validated_on) + [TEST]
    }
    seen = card.trained_on | card.validated_on
    if overlap := [clip.name for clip in subsets[TEST] if clip.name in seen]:
        raise InputError(
            f"{job.folder.path} was trained on {len(overlap)} test clips of split {job.split}, "
            f"such as {overlap[0]}. Score it on its own split, {card.split}."
        )
    hardware = set_up_job(job.runtime, model.train.precision, context.cores)
    scorer = Scorer(
        network.pathways, ShardReader(model.inputs.declared(), job.shards), model.test, hardware
    )
    scores = {}
    for subset, clips in subsets.items():
        scored = scores[subset] = scorer.scores(clips, card.classes)
        alone = {name: metrics.top_k(scored.of(name), scored.labels, 1) for name in scored.pathways}
        figures = ", ".join(f"{name} {top1:.1f}%" for name, top1 in alone.items())
        log.info("top-1 of %d %s clips: %s", len(clips), subset, figures)
    if not ranks.rank():
        write_scores(job.folder.scores, scores)
