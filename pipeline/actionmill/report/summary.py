"""An experiment's report: scores over its splits, and what they can be compared with."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np

from actionmill.datasets.clips import TEST, TRAIN, VAL, Clip
from actionmill.datasets.index import MISSING, REJECTED, UNASSIGNED, Index
from actionmill.datasets.layouts import require_layout
from actionmill.datasets.manifest import CLIP_WISE, K_FOLD
from actionmill.evaluation import metrics
from actionmill.evaluation.fusion import FittedFusion, fit_fusion
from actionmill.evaluation.scores import Labels, Probabilities, Scores, read_scores
from actionmill.evaluation.significance import accuracy_interval
from actionmill.models.catalog import Paper
from actionmill.models.model_settings import Model
from actionmill.storage.files import digest, read_json
from actionmill.storage.paths import RunFolder

FORMAT = 1
HEADLINE = ("top1", "majority_baseline", "top5", "mean_class_accuracy", "f1")
_AVERAGED = (*HEADLINE, "top2", "top3", "top4", "precision", "recall")

# Unreadable files in an otherwise whole dataset that still allow a comparison with a paper.
_TOLERATED_SHARE = 0.005


@dataclass(frozen=True)
class SplitResult:
    """One split's model card, test scores and fused probabilities (videos, classes)."""

    card: Mapping[str, Any]
    scores: Scores
    fused: Probabilities
    fusion: FittedFusion
    val_top1: float | None = None  # from the validation clips or, for auto, from its folds

    @classmethod
    def read(cls, run: RunFolder, model: Model) -> Self:
        card, scores = read_json(run.card), read_scores(run.scores, TEST)
        assert scores
        validation = read_scores(run.scores, VAL)
        fitted = fit_fusion(
            model.fusion,
            validation,
            balance=model.train.balance,
            powers=card.get("stream_powers"),
        )
        val_top1 = (
            metrics.top_k(fitted.fuse(validation), validation.labels, 1) if validation else None
        )
        val_top1 = card["training"].get("held_out_top1", val_top1)
        return cls(card, scores, fitted.fuse(scores), fitted, val_top1)

    def tested(self) -> Iterator[tuple[str, int, Probabilities]]:
        """Each test clip with its label and its fused probabilities."""
        return zip(self.scores.clips, self.scores.labels, self.fused, strict=True)


def summarise(
    dataset: str,
    index: Index,
    results: Sequence[SplitResult],
    paper: Paper | None,
    *,
    pooled: bool = False,
) -> dict[str, Any]:
    """The report's JSON. Its figures are means over the splits or, if `pooled`, over all clips.

    The folds of a small dataset are pooled, since one may hold few clips or a single class.
    """
    splits = [_split_summary(index, result) for result in results]
    numbers = [split["split"] for split in splits]
    used = sum(any(clip.subsets[number - 1] for number in numbers) for clip in index.clips)
    counts = Counter(row.status for row in index.left_out)
    videos = {
        "listed": len(index.clips) + len(index.left_out),
        "used": used,
        UNASSIGNED: counts[UNASSIGNED] + len(index.clips) - used,
        MISSING: counts[MISSING],
        REJECTED: counts[REJECTED],
    }
    gaps = list(_gaps(dataset, index, videos, numbers))
    gaps += _absent_classes(index, numbers, pooled=pooled)
    departures = paper.departures if paper else ()
    notes = [*gaps, *_leaks(index, splits), *index.notes]
    if departures:
        notes.append(f"Reduced or changed settings, not the paper's: {'; '.join(departures)}.")
    claim = paper.claims.get(dataset) if paper else None
    if paper and claim and index.protocol != paper.protocol:
        notes.append(
            f"The paper's figure is for the protocol `{paper.protocol}`, so it is not set beside "
            "this one."
        )
        claim = None
    if claim and (gaps or departures):
        notes.append("This run is therefore not set against the published figure.")
    return {
        "format": FORMAT,
        **(_pooled_figures(results) if pooled else _mean_figures(splits)),
        "top1_interval": _interval(index, results, pooled=pooled),
        "cross_validated": pooled,
        "published": None if gaps or departures else claim,
        "protocol": index.protocol,
        "partial": bool(gaps),
        "reduced": bool(departures),
        "notes": notes,
        "videos": videos,
        "splits": splits,
        "unreadable": {row.video: row.reason for row in index.left_out if row.status == REJECTED},
        "classes": index.classes,
        "data_sha256": digest(
            [(c.name, c.sha256, c.label, c.group, c.subsets) for c in index.clips]
        ),
    }


def _figures(fused: Probabilities, labels: Labels) -> dict[str, float | None]:
    return {
        "top1": metrics.top_k(fused, labels, 1),
        **{
            f"top{k}": metrics.top_k(fused, labels, k) if k < fused.shape[1] else None
            for k in range(2, 6)
        },
        "majority_baseline": metrics.majority_baseline(labels),
        "mean_class_accuracy": metrics.mean_class_accuracy(fused, labels),
        **metrics.macro_averages(fused, labels),
    }


def _mean_figures(splits: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    return {
        name: None if splits[0][name] is None else fmean(split[name] for split in splits)
        for name in _AVERAGED
    }


def _pooled_figures(results: Sequence[SplitResult]) -> dict[str, float | None]:
    fused = np.concatenate([result.fused for result in results])
    return _figures(fused, np.concatenate([result.scores.labels for result in results]))


def _interval(
    index: Index, results: Sequence[SplitResult], *, pooled: bool
) -> tuple[float, float] | None:
    groups = {clip.name: clip.group for clip in index.clips}
    tested = [
        (row.argmax() == label, groups[clip], 0 if pooled else result.card["split"])
        for result in results
        for clip, label, row in result.tested()
    ]
    return accuracy_interval(*zip(*tested, strict=True))


def _split_summary(index: Index, result: SplitResult) -> dict[str, Any]:
    card, scores = result.card, result.scores
    fused, labels = result.fused, scores.labels
    seen = card["trained_on"] | card["validated_on"]
    sources = {mark for clip in index.clips if clip.name in seen for mark in _source_keys(clip)}
    test = index.select(card["split"], [TEST])
    return {
        "split": card["split"],
        **_figures(fused, labels),
        "pathways": {name: metrics.top_k(scores.of(name), labels, 1) for name in scores.pathways},
        "stream_weights": result.fusion.stream_weights or card["stream_weights"],
        "val_top1": result.val_top1,
        "n_train": len(card["trained_on"]),
        "n_val": len(card["validated_on"]),
        "n_test": len(labels),
        "n_test_with_sibling_in_training": sum(
            not sources.isdisjoint(_source_keys(c)) for c in test
        ),
        "training": card["training"],
    }


def _source_keys(clip: Clip) -> tuple[object, ...]:
    """Clips that share one of these keys have the same source or are copies."""
    return clip.group, clip.footage


def _gaps(
    dataset: str, index: Index, videos: Mapping[str, int], splits: Sequence[int]
) -> Iterator[str]:
    """The ways in which the run covers only part of its dataset."""
    layout = require_layout(dataset)
    whole = layout.size or len(index.clips) + videos[REJECTED] + videos[MISSING]
    least = (1 - max(_TOLERATED_SHARE, layout.tolerated_missing)) * whole
    if videos[MISSING] > layout.tolerated_missing * whole or len(index.clips) < least:
        yield (
            f"Partial dataset: {len(index.clips):,} of {whole:,} videos, in {len(index.classes)} "
            f"classes, are usable; {videos[MISSING]:,} are missing and {videos[REJECTED]:,} "
            "unreadable."
        )
    numbers = range(1, 1 + len(index.clips[0].subsets))
    empty_folds = [n for n in numbers if index.protocol in K_FOLD and not index.select(n, [TEST])]
    if len(splits) < (total := len(numbers) - len(empty_folds)):
        yield f"Partial protocol: of {total} splits, only {', '.join(map(str, splits))} ran."


def _absent_classes(index: Index, splits: Sequence[int], *, pooled: bool) -> Iterator[str]:
    needed = {"training": [TRAIN, VAL]} | ({} if pooled else {"test": [TEST]})
    for split in splits:
        for name, subsets in needed.items():
            present = {clip.label for clip in index.select(split, subsets)}
            if absent := [label for label in index.classes if label not in present]:
                yield f"Split {split} has no {name} clip of: {', '.join(absent)}."


def _leaks(index: Index, splits: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for split in splits:
        leaked = split["n_test_with_sibling_in_training"]
        if leaked or index.protocol in CLIP_WISE:
            yield (
                f"Split {split['split']}: {leaked} of {split['n_test']} test clips have a "
                "same-source clip or a copy in training"
                + (", which inflates the score." if leaked else ".")
            )
