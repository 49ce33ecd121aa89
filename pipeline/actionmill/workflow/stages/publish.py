"""The last step of every report stage."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from actionmill.evaluation.metrics import Calibration
from actionmill.report.text import describe
from actionmill.runtime.progress import NOTICE
from actionmill.runtime.tracking import tracked_run
from actionmill.runtime.versions import package_versions
from actionmill.storage.files import write_csv, write_json, write_text
from actionmill.storage.model_folder import mark_finished
from actionmill.storage.paths import ReportFiles, RunFolder
from actionmill.workflow.plan.tickets import FOLDER_VARIABLE, announced_runtime

log = logging.getLogger(__name__)


def publish(
    report: Mapping[str, Any],
    files: ReportFiles,
    runs: Sequence[RunFolder],
    headline: Mapping[str, float | None],
    bins: Calibration,
    curves: Sequence[Mapping[str, object]] = (),
) -> None:
    """Writes the small files that DVC shows and the summary, and prints the result."""
    write_csv(files.calibration, bins._fields, zip(*(each.round(2) for each in bins), strict=True))
    history = pd.DataFrame(curves or {"split": [], "epoch": [], "loss": []})
    write_text(files.curves, history.to_csv(index=False, lineterminator="\r\n"))
    scores = {name: each for name, each in headline.items() if each is not None}
    write_json(files.metrics, scores)
    service = announced_runtime().tracking if FOLDER_VARIABLE in os.environ else None
    with tracked_run(service, files.summary.stem, report["settings"]) as log_figures:
        log_figures(scores, 0)
    mark_finished(runs)
    write_json(files.summary, {**report, "versions": package_versions()})
    log.log(NOTICE, "%s", describe(report))
