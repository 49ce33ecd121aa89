"""Writes an experiment's report, and the small files that DVC shows."""

from dataclasses import asdict

from actionmill.datasets.clips import TEST
from actionmill.datasets.index import Index
from actionmill.evaluation.scores import read_scores
from actionmill.models.card import ModelCard
from actionmill.report.predictions import Predictions
from actionmill.report.summary import HEADLINE, SplitResult, summarise
from actionmill.storage.files import read_csv, write_csv
from actionmill.storage.model_folder import Inference
from actionmill.workflow.jobs import Context, ReportJob
from actionmill.workflow.stages.publish import publish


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
    curves = [
        {"split": result.card["split"], **row}
        for result, folder in zip(results, tested, strict=True)
        for row in read_csv(folder.history)
    ]
    for result, folder in zip(results, tested, strict=True):
        Inference(job.model.test.model_dump(), asdict(result.fusion)).write(folder)
    publish(report, job.files, runs, {name: report[name] for name in HEADLINE}, bins, curves)
