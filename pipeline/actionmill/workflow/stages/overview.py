"""Writes reports/index.html, which compares the current experiments of each dataset."""

import logging
from collections import defaultdict

from actionmill.report.comparison import Experiment
from actionmill.report.html import write_page
from actionmill.report.side_by_side import SideBySide
from actionmill.report.text import describe
from actionmill.storage.files import read_json
from actionmill.storage.paths import ReportFiles
from actionmill.workflow.jobs import Context, OverviewJob
from actionmill.workflow.plan.pages import wildcards_of

log = logging.getLogger(__name__)


def run(job: OverviewJob, context: Context) -> None:
    datasets, studies, links, others = defaultdict(list), [], {}, {}
    for path in job.current:
        if path.suffix == ".html":
            links[path.stem] = path.relative_to(job.page.parent)
        elif "study" in wildcards_of(path):
            studies.append(read_json(path))
        elif "top1" not in (report := read_json(path)):
            others[path.stem] = describe(report).splitlines()[0]
        else:
            experiment = Experiment(path.stem, [ReportFiles(path)])
            datasets[experiment.reports[0]["dataset"]].append(experiment)
    compared = {name: SideBySide.ranked(experiments) for name, experiments in datasets.items()}
    write_page(
        job.page,
        "overview",
        datasets=compared,
        studies=studies,
        links=links,
        others=others,
        stale=job.stale,
    )
    log.info("wrote %s; %d stale reports are left out", job.page, len(job.stale))
