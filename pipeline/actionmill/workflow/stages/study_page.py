"""Writes a study's page, with its tables as CSV and LaTeX and its figures as SVG."""

import logging
from pathlib import Path

from actionmill.report.exports import Exports
from actionmill.report.html import write_page
from actionmill.report.side_by_side import SideBySide
from actionmill.storage.files import read_json
from actionmill.storage.paths import StudyFiles

log = logging.getLogger(__name__)


def run(*, files: StudyFiles, page: Path) -> None:
    summary = read_json(files.summary)
    compared = SideBySide.of_study(summary)
    compared.export(Exports(files.folder))
    write_page(page, "study", summary=summary, compared=compared)
    log.info("wrote %s; its tables and figures are in %s", page, files.folder)
