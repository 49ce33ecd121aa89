"""Scores one trained model on the clips that it was not trained on."""

import logging
from collections.abc import Mapping
from pathlib import Path

from actionmill.config.settings import Model, Runtime
from actionmill.datasets.clips import TEST, VAL
from actionmill.datasets.index import Index
from actionmill.errors import InputError
from actionmill.evaluation import metrics
from actionmill.evaluation.scorer import Scorer
from actionmill.evaluation.scores import write_scores
from actionmill.inputs.kinds import feeds_for
from actionmill.inputs.loading import Source
from actionmill.models.saved import load_model
from actionmill.runtime import ranks
from actionmill.runtime.devices import claim
from actionmill.storage.paths import RunFolder
from actionmill.storage.shards.layout import ShardSet
from actionmill.workflow.stages.common import check_code, clips_on

log = logging.getLogger(__name__)


def run(
    *,
    index_path: Path,
    split: int,
    model: Model,
    code: str,
    shards: Mapping[str, ShardSet],
    folder: RunFolder,
    runtime: Runtime,
    cores: int,
) -> None:
    check_code(model, code)
    index = Index.read(index_path)
    network, card = load_model(folder)
    sides = {
        side: clips_on(index, split, side) for side in [VAL] * bool(card.validated_on) + [TEST]
    }
    seen = card.trained_on | card.validated_on
    if overlap := [clip.name for clip in sides[TEST] if clip.name in seen]:
        raise InputError(
            f"{folder.path} was trained on {len(overlap)} test clips of split {split}, such as "
            f"{overlap[0]}. Score it on its own split, {card.split}."
        )
    hardware = claim(runtime, model.train.precision, cores)
    scorer = Scorer(network.pathways, Source(feeds_for(model.inputs), shards), model.test, hardware)
    scores = {}
    for side, clips in sides.items():
        scored = scores[side] = scorer.scores(clips, card.classes)
        alone = {name: metrics.top_k(scored.of(name), scored.labels, 1) for name in scored.pathways}
        figures = ", ".join(f"{name} {top1:.1f}%" for name, top1 in alone.items())
        log.info("top-1 of %d %s clips: %s", len(clips), side, figures)
    if not ranks.rank():
        write_scores(folder.scores, scores)
