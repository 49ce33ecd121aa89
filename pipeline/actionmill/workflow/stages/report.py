"""Writes an experiment's report, and the small files that DVC shows."""

import logging
from dataclasses import asdict

import pandas as pd

from actionmill.datasets.clips import TEST
from actionmill.datasets.index import Index
from actionmill.evaluation.scores import read_scores
from actionmill.models.card import ModelCard
from actionmill.report.predictions import Predictions
from actionmill.report.summary import HEADLINE, SplitResult, summarise
from actionmill.report.text import describe
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import read_csv, write_csv, write_json, write_text
from actionmill.storage.model_folder import Inference, mark_finished
from actionmill.workflow.jobs import Context, ReportJob

log = logging.getLogger(__name__)


def run(job: ReportJob, context: Context) -> None:
    index = Index.read(job.index_path)
    tested = [folder for folder in job.folders if read_scores(folder.scores, TEST)]
    results = [SplitResult.read(folder, job.model) for folder in tested]
    report = {
        "dataset": job.dataset,
        "model": job.model_name,
        **summarise(job.dataset, index, results, job.paper, pooled=bool(job.final)),
        "settings": job.model.for_report(),
    }
    runs = [*filter(None, [job.final]), *job.folders]
    if job.model.is_auto:
        report["suspect_labels"] = ModelCard.read(runs[0]).suspect_labels
    classes, groups = index.classes, {clip.name: clip.group for clip in index.clips}
    write_csv(
        job.files.predictions,
        ["split", "video", "label", "predicted", "probability", "group"],
        (
            [
                result.card["split"],
                clip,
                classes[label],
                classes[row.argmax()],
                f"{row.max():.4f}",
                groups[clip],
            ]
            for result in results
            for clip, label, row in result.tested()
        ),
    )
    bins = Predictions.read(job.files.predictions, classes).calibration
    write_csv(
        job.files.calibration, bins._fields, zip(*(each.round(2) for each in bins), strict=True)
    )
    curves = [
        {"split": result.card["split"], **row}
        for result, folder in zip(results, tested, strict=True)
        for row in read_csv(folder.history)
    ]
    history = pd.DataFrame(curves or {"split": [], "epoch": [], "loss": []})
    write_text(job.files.curves, history.to_csv(index=False, lineterminator="\r\n"))
    write_json(
        job.files.metrics, {name: report[name] for name in HEADLINE if report[name] is not None}
    )
    for result, folder in zip(results, tested, strict=True):
        Inference(job.model.test.model_dump(), asdict(result.fusion)).write(folder)
    mark_finished(runs)
    write_json(job.files.summary, report)
    log.log(NOTICE, describe(report))
