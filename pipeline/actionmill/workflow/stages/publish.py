"""The last step of every report stage."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from actionmill.evaluation.metrics import Calibration
from actionmill.report.text import describe
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import write_csv, write_json, write_text
from actionmill.storage.model_folder import mark_finished
from actionmill.storage.paths import ReportFiles, RunFolder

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
    write_json(files.metrics, {name: each for name, each in headline.items() if each is not None})
    mark_finished(runs)
    write_json(files.summary, report)
    log.log(NOTICE, "%s", describe(report))
