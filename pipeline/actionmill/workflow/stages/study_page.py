"""Writes a study's page, with its tables as CSV and LaTeX and its figures as SVG."""

import logging

from actionmill.report.exports import Exports
from actionmill.report.html import write_page
from actionmill.report.side_by_side import SideBySide
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import read_json
from actionmill.workflow.jobs import Context, StudyPageJob

log = logging.getLogger(__name__)


def run(job: StudyPageJob, context: Context) -> None:
    summary = read_json(job.files.summary)
    compared = SideBySide.of_study(summary)
    compared.export(Exports(job.files.folder))
    write_page(job.page, "study", summary=summary, compared=compared)
    log.log(NOTICE, "Report: %s; its tables and figures are in %s", job.page, job.files.folder)
