"""Writes an experiment's report, and the small files that DVC shows."""

import logging
from dataclasses import asdict
from pathlib import Path

from actionmill.config.settings import Model
from actionmill.datasets.index import Index
from actionmill.models.catalog import Paper
from actionmill.report.predictions import Predictions
from actionmill.report.summary import HEADLINE, SplitResult, summarise
from actionmill.report.text import describe
from actionmill.storage.files import read_csv, write_csv, write_json
from actionmill.storage.model_folder import Inference, mark_finished
from actionmill.storage.paths import ReportFiles, RunFolder

log = logging.getLogger(__name__)


def run(
    *,
    dataset: str,
    model_name: str,
    model: Model,
    paper: Paper | None,
    index_path: Path,
    folders: list[RunFolder],
    files: ReportFiles,
) -> None:
    index = Index.read(index_path)
    results = [SplitResult.read(folder, model) for folder in folders]
    report = {
        "dataset": dataset,
        "model": model_name,
        **summarise(dataset, index, results, paper),
        "settings": model.model_dump(mode="json"),
    }
    classes, groups = index.classes, {clip.name: clip.group for clip in index.clips}
    write_csv(
        files.predictions,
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
    bins = Predictions.read(files.predictions, classes).calibration
    write_csv(files.calibration, bins._fields, zip(*(each.round(2) for each in bins), strict=True))
    curves = [
        {"split": result.card["split"], **row}
        for result, folder in zip(results, folders, strict=True)
        for row in read_csv(folder.history)
    ]
    write_csv(
        files.curves,
        list(curves[0]) if curves else ["split", "epoch", "loss"],
        (row.values() for row in curves),
    )
    write_json(files.metrics, {name: report[name] for name in HEADLINE if report[name] is not None})
    for result, folder in zip(results, folders, strict=True):
        Inference(model.test.model_dump(), asdict(result.fusion)).write(folder)
    mark_finished(folders)
    write_json(files.summary, report)
    log.info(describe(report))
