"""Writes a study's tables from its experiments' reports."""

import logging

from actionmill.report.comparison import Experiment
from actionmill.report.study import study_tables, summarise_study
from actionmill.report.tables import escape_markdown
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import write_json, write_text
from actionmill.workflow.jobs import Context, StudyJob

log = logging.getLogger(__name__)


def run(job: StudyJob, context: Context) -> None:
    experiments = [Experiment(name, per_seed) for name, per_seed in job.reports.items()]
    summary = summarise_study(job.files.name, job.study, experiments, job.papers, job.variants)
    tables = list(study_tables(summary))
    heading = f"# {job.files.name}\n\n{escape_markdown(job.study.about)}".strip() + "\n"
    write_text(job.files.markdown, "\n".join([heading, *(table.markdown() for table in tables)]))
    write_json(job.files.summary, summary)
    log.log(NOTICE, "The tables of %d experiments are in %s", len(experiments), job.files.markdown)
