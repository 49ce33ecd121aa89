"""Writes the report of an experiment whose clips may have several labels."""

from collections import Counter

import numpy as np

from actionmill.datasets.clips import TEST
from actionmill.datasets.index import Index
from actionmill.evaluation import metrics
from actionmill.evaluation.scores import read_scores
from actionmill.models.card import ModelCard
from actionmill.report.events import FALSE_ALARM, MISSED
from actionmill.storage.files import write_csv
from actionmill.workflow.jobs import Context, MultiLabelReportJob
from actionmill.workflow.stages.publish import publish

FORMAT = 1


def run(job: MultiLabelReportJob, context: Context) -> None:
    index = Index.read(job.index_path)
    classes, by_name = index.classes, {clip.name: clip for clip in index.clips}
    found = {ModelCard.read(each).split: read_scores(each.scores, TEST) for each in job.folders}
    splits = {split: scores for split, scores in found.items() if scores}
    rows = [(split, by_name[name]) for split, scores in splits.items() for name in scores.clips]
    probabilities = np.concatenate([scores.fused() for scores in splits.values()])
    truth = np.concatenate([scores.targets for scores in splits.values()]).astype(bool)
    given = probabilities > metrics.MULTI_LABEL_THRESHOLD
    by_class = {
        "count": truth.sum(0).tolist(),
        "average_precision": metrics.average_precision(probabilities, truth),
        **{n: each.tolist() for n, each in metrics.per_class(given, truth, len(classes)).items()},
    }
    headline = {
        "map": float(np.mean([each for each in by_class["average_precision"] if each is not None])),
        "macro_f1": metrics.macro_averages(probabilities, truth)["f1"],
        "exact_match": 100 * float((given == truth).all(1).mean()),
    }
    several = [clip for clip in index.clips if len(clip.labels or ()) > 1]
    examples = [f"such as {clip.name} ({clip.stratum})" for clip in several[:1]]
    report = {
        "format": FORMAT,
        "dataset": job.dataset,
        "model": job.model_name,
        "labels": headline
        | {n: dict(zip(classes, each, strict=True)) for n, each in by_class.items()},
        "protocol": index.protocol,
        "cross_validated": bool(job.final),
        "classes": classes,
        "videos": {"used": len(index.clips), "tested": len(rows)}
        | Counter(row.status for row in index.left_out),
        "notes": [
            *(f"{len(several)} clip(s) have several labels, {e}." for e in examples),
            *index.notes,
        ],
        "mistakes": [
            {
                "kind": MISSED if truth[row, number] else FALSE_ALARM,
                **{key: getattr(rows[row][1], key) for key in ("video", "start", "end")},
                "label": classes[number],
                "probability": round(float(probabilities[row, number]), 4),
            }
            for row, number in np.argwhere(given != truth)
        ],
        "settings": job.model.for_report(),
    }
    write_csv(
        job.files.predictions,
        ["split", "video", "label", "predicted", "group"],
        (
            [split, clip.name, clip.stratum, ";".join(np.array(classes)[own]), clip.group]
            for (split, clip), own in zip(rows, given, strict=True)
        ),
    )
    bins = metrics.calibration(
        np.maximum(probabilities, 1 - probabilities).ravel(), (given == truth).ravel()
    )
    publish(report, job.files, [*filter(None, [job.final]), *job.folders], headline, bins)
