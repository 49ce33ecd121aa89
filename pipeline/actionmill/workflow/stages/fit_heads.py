"""Trains `auto` on one split: fits and weighs linear heads on cached features."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from actionmill.datasets.clips import TRAIN, VAL, Clip, is_single_label
from actionmill.datasets.duplicates.fingerprints import Fingerprints
from actionmill.datasets.index import Index
from actionmill.evaluation.metrics import top_k
from actionmill.inputs.feature_table import read_features
from actionmill.inputs.kinds import Inputs
from actionmill.inputs.targets import class_numbers, label_table
from actionmill.models.auto import FeatureTable, Floats
from actionmill.models.card import ALL_CLIPS, ModelCard
from actionmill.models.encoders.registry import encoder_class
from actionmill.models.encoders.weights import weights_digest
from actionmill.models.model_settings import Model
from actionmill.runtime.versions import package_versions
from actionmill.storage.files import write_csv
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.shards.features import EncoderSize
from actionmill.training.folds import Integers, group_by_scene, split_lone_groups
from actionmill.training.heads import HeadsFit, fit_heads
from actionmill.training.multi_label import fit_each_class
from actionmill.training.suspects import judge_labels, rank_suspect_labels
from actionmill.workflow.jobs import Context, FitHeadsJob
from actionmill.workflow.stages.common import require_clips
from actionmill.workflow.stages.reuse import keep_aside

log = logging.getLogger(__name__)


class Folds:
    """Fits heads on some clips' features, with their sources and scenes held apart."""

    def __init__(self, model: Model, clips: Sequence[Clip], features: FeatureTable) -> None:
        self._model, self._features = model, features
        appearance = features[next(iter(model.inputs.encoders()))]
        self._scenes = group_by_scene(clips, np.hstack(list(appearance.values())))
        self.sources = np.unique([clip.group for clip in clips], return_inverse=True)[1]

    def groups(self, labels: Integers) -> Integers:
        return split_lone_groups(self._scenes, labels, self.sources)

    def fit(self, labels: Integers, classes: int = 2, only: Collection[str] = ()) -> HeadsFit:
        encoders, train = self._model.inputs.encoders(), self._model.train
        return fit_heads(
            {name: each for name, each in self._features.items() if not only or name in only},
            {name: encoder_class(each).core_seconds for name, each in encoders.items()},
            labels,
            self.groups(labels),
            classes,
            balance=train.balance,
            seed=train.seed,
        )


def run(job: FitHeadsJob, context: Context) -> None:
    started, index, model = time.perf_counter(), Index.read(job.index_path), job.model
    clips = index.clips if job.split == ALL_CLIPS else require_clips(index, job.split, TRAIN, VAL)
    encoders = model.inputs.encoders()
    features, sizes = read_features(job.shards, clips)
    fit_on = Folds(model, clips, features).fit
    scores = {}
    if is_single_label(index.clips):
        labels = class_numbers(clips, index.classes)
        fit = fit_on(labels, len(index.classes))
        suspects = _suspect_labels(judge_labels(fit, features, labels), clips, index.classes)
        scores["held_out_top1"] = top_k(fit.out_of_fold.astype(np.float32), labels, 1)
    else:
        fit, suspects = fit_each_class(fit_on, label_table(clips, index.classes)), []
    for (encoder, pooling), result in fit.candidates.items():
        log.info("%s, %s: %.1f%% in the folds, weight %.2f", encoder, pooling, *result)
    kept = Inputs(features={name: encoders[name] for name in fit.heads.encoders})
    card = ModelCard(
        settings=model.model_copy(update={"inputs": kept}).for_training(),
        frames=job.caps.model_dump(),
        classes=index.classes,
        dataset=job.dataset,
        protocol=index.protocol,
        split=job.split,
        training=_summary(fit, sizes, time.perf_counter() - started)
        | {"needs": _weights_of(kept), **scores},
        stream_weights={
            name: sum(each.share for (of, _), each in fit.candidates.items() if of == name)
            for name in encoders
        },
        trained_on={clip.name: clip.sha256 for clip in clips},
        validated_on={},
        clip_seconds=index.clip_seconds,
        suspect_labels=suspects,
    )
    keep_aside(job.folder)
    write_csv(job.folder.history, [], [])
    Fingerprints.from_index(job.index_path, card.trained_on).write(job.folder.fingerprints)
    fit.heads.write(job.folder)
    card.write(job.folder)
    mark_trained(job.folder, model.test)


def _weights_of(kept: Inputs) -> list[dict[str, str | None]]:
    """The pretrained files that the model needs beside its folder."""
    needed = {(each.weights, each.revision) for each in kept.encoders().values() if each.weights}
    return [
        {"weights": weights, "revision": revision, "sha256": weights_digest(weights, revision)}
        for weights, revision in sorted(needed)
    ]


def _suspect_labels(
    judged: Floats, clips: Sequence[Clip], classes: Sequence[str]
) -> list[dict[str, Any]]:
    return [
        {
            "video": clips[row].name,
            "label": clips[row].label,
            "suggested": classes[judged[row].argmax()],
            "probability": round(float(judged[row].max()), 4),
        }
        for row in rank_suspect_labels(judged, class_numbers(clips, classes))
    ]


def _summary(fit: HeadsFit, sizes: Mapping[str, EncoderSize], seconds: float) -> dict[str, object]:
    kept = [sizes[name] for name in fit.heads.encoders]
    return {
        "candidates": [
            {"encoder": encoder, "pooling": pooling, **result._asdict()}
            for (encoder, pooling), result in fit.candidates.items()
        ],
        "seconds": round(seconds, 2),
        "parameters": sum(size.parameters for size in kept)
        + sum(head.weight.size for head in fit.heads.heads.values()),
        "gmacs": max(round(sum(size.gmacs for size in kept), 3), 0.001),
        "versions": package_versions(),
    }
