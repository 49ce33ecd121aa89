"""Writes a study's tables from its experiments' reports."""

import logging
from collections.abc import Mapping

from actionmill.config.settings import Study
from actionmill.models.catalog import Paper
from actionmill.report.comparison import Contender
from actionmill.report.study import study_tables, summarise_study
from actionmill.report.tables import markdown_text
from actionmill.storage.files import write_json, write_text
from actionmill.storage.paths import ReportFiles, StudyFiles

log = logging.getLogger(__name__)


def run(
    *,
    study: Study,
    reports: Mapping[str, list[ReportFiles]],
    papers: Mapping[str, Paper | None],
    files: StudyFiles,
) -> None:
    contenders = [Contender(name, per_seed) for name, per_seed in reports.items()]
    summary = summarise_study(files.name, study, contenders, papers)
    tables = list(study_tables(summary))
    heading = f"# {files.name}\n\n{markdown_text(study.about)}".strip() + "\n"
    write_text(files.markdown, "\n".join([heading, *(table.markdown() for table in tables)]))
    write_json(files.summary, summary)
    log.info("the tables of %d experiments are in %s", len(contenders), files.markdown)
