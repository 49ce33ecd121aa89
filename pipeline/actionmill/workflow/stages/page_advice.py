"""Works out a page's advice from cached frames, features and scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import Index
from actionmill.datasets.manifest import Manifest, load_manifest
from actionmill.errors import InputError
from actionmill.evaluation.fusion import FittedFusion
from actionmill.evaluation.scores import read_scores
from actionmill.inputs.feature_table import read_features
from actionmill.inputs.targets import class_numbers
from actionmill.models.auto import Floats, LinearHeads
from actionmill.models.card import ALL_CLIPS
from actionmill.report.advice import Advice, HeldOut, Suspect
from actionmill.report.media import clip_panel
from actionmill.storage.model_folder import read_inference
from actionmill.storage.paths import RunFolder
from actionmill.training import shortcuts
from actionmill.training.learning_curve import learning_curve
from actionmill.workflow.jobs import PageJob
from actionmill.workflow.stages.fit_heads import Folds
from actionmill.workflow.stages.page_encoders import PageEncoders, video_of

_SUSPECTS_LISTED, _SUSPECTS_PLAYED = 60, 20
_MOST_CLIPS = 4000  # of a larger dataset, an even sample gives the curves and the shortcuts
_MOST_TABLE_ROWS = 100_000  # the page holds the whole label table, to save it with corrections


def advise(
    job: PageJob, report: Mapping[str, Any], index: Index | None, encoders: PageEncoders
) -> Advice:
    advice, first = Advice(), min(job.folders)
    if not job.model.is_auto:
        advice.held_out = _validation_or_test(job.folders[first])
    if index is None:
        return advice
    manifest = load_manifest(report["dataset"])
    advice.shortcuts = _score_shortcuts(job, report, index, manifest, encoders)
    if job.model.is_auto:
        clips = index.clips if first == ALL_CLIPS else index.select(first, [TRAIN, VAL])
        _add_curves(advice, job, _sample(clips), index.classes)
        _add_suspects(advice, job, report, manifest)
    return advice


def _sample(clips: Sequence[Clip]) -> list[Clip]:
    """At most about `_MOST_CLIPS`, in their order."""
    rows = np.random.default_rng(0).permutation(len(clips))[:_MOST_CLIPS]
    return [clips[row] for row in np.sort(rows)]


def _validation_or_test(run: RunFolder) -> HeldOut | None:
    origins = {
        VAL: "the validation clips",
        TEST: "the test clips, so a threshold that is chosen here will look better than it is",
    }
    for subset, origin in origins.items():
        if scores := read_scores(run.scores, subset):
            fusion = FittedFusion(**read_inference(run).fusion)
            return HeldOut(fusion.fuse(scores), scores.labels, origin)
    return None


def _add_curves(
    advice: Advice, job: PageJob, clips: Sequence[Clip], classes: Sequence[str]
) -> None:
    heads, labels = LinearHeads.read(job.folders[min(job.folders)]), class_numbers(clips, classes)
    features, _ = read_features(job.features, clips)
    folds = Folds(job.model, clips, features)
    fit = folds.fit(labels, len(classes), only=heads.encoders)
    origin = "cross-validation on the training clips"
    advice.held_out = HeldOut(fit.out_of_fold.astype(np.float32), labels, origin)
    embeddings = heads.embed(features).astype(np.float32)
    advice.curve = learning_curve(
        embeddings, labels, folds.groups(labels), folds.sources, len(classes)
    )


def _add_suspects(
    advice: Advice, job: PageJob, report: Mapping[str, Any], manifest: Manifest | None
) -> None:
    clips = manifest.cached_clips if manifest else []
    rows = {clip.name: row for row, clip in enumerate(clips)}
    doubted = [each for each in report["suspect_labels"] if each["suggested"] != each["label"]]
    for number, each in enumerate(doubted[:_SUSPECTS_LISTED]):
        name = each["video"]
        panel = clip_panel(video_of(job, name)) if number < _SUSPECTS_PLAYED else None
        advice.suspects.append(
            Suspect(
                rows.get(name, -1),
                name,
                each["label"],
                each["suggested"],
                each["probability"],
                panel,
            )
        )
    if manifest and advice.suspects and len(clips) <= _MOST_TABLE_ROWS:
        has_split = any(TEST in clip.subsets or VAL in clip.subsets for clip in clips)
        advice.label_table = [
            [
                c.video,
                c.label,
                c.subsets[0] * has_split,
                c.group * c.has_named_group,
                c.start,
                c.end,
            ]
            for c in clips
        ]


def _score_shortcuts(
    job: PageJob,
    report: Mapping[str, Any],
    index: Index,
    manifest: Manifest | None,
    encoders: PageEncoders,
) -> dict[str, float]:
    sizes = {clip.video: clip.size for clip in manifest.clips} if manifest else {}
    clips = [clip._replace(size=sizes.get(clip.video, 0)) for clip in _sample(index.clips)]
    labels, splits = class_numbers(clips, index.classes), []
    for split in report["splits"]:
        subsets = np.array([clip.subsets[split["split"] - 1] for clip in clips])
        train, test = (np.flatnonzero(np.isin(subsets, own)) for own in ([TRAIN, VAL], [TEST]))
        splits += [(train, test)] * bool(len(train) and len(test))
    if not splits:
        return {}
    videos = ((clip, video_of(job, clip.name)) for clip in clips)
    described = [
        (shortcuts.file_properties(c, video), shortcuts.thumbnail(video)) for c, video in videos
    ]
    properties, thumbnails = map(np.array, zip(*described, strict=True))
    tried: dict[str, tuple[shortcuts.Classifier, Floats]] = {
        "the file's properties alone": (shortcuts.by_trees, properties),
        "a thumbnail of one frame": (shortcuts.by_trees, thumbnails),
    }
    with suppress(InputError):  # the encoder's weights are not at hand
        if (stills := encoders.still_features(report["dataset"], clips)) is not None:
            tried["one still frame"] = shortcuts.by_ridge, stills
    return {name: shortcuts.top1(*each, labels, splits) for name, each in tried.items()}
