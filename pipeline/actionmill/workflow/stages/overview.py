"""Writes reports/index.html, which compares the current experiments of each dataset."""

import logging
from collections import defaultdict
from pathlib import Path

from actionmill.report.comparison import Contender
from actionmill.report.html import write_page
from actionmill.report.side_by_side import SideBySide
from actionmill.storage.files import read_json
from actionmill.storage.paths import ReportFiles
from actionmill.workflow.plan.pages import wildcards_of

log = logging.getLogger(__name__)


def run(*, current: list[Path], stale: list[Path], page: Path) -> None:
    """`current` holds the summaries and the pages that may be shown, `stale` other summaries."""
    datasets, studies, links = defaultdict(list), [], {}
    for path in current:
        if path.suffix == ".html":
            links[path.stem] = path.relative_to(page.parent)
        elif "study" in wildcards_of(path):
            studies.append(read_json(path))
        else:
            contender = Contender(path.stem, [ReportFiles(path)])
            datasets[contender.reports[0]["dataset"]].append(contender)
    compared = {name: SideBySide.ranked(contenders) for name, contenders in datasets.items()}
    write_page(page, "overview", datasets=compared, studies=studies, links=links, stale=stale)
    log.info("wrote %s; %d stale reports are left out", page, len(stale))
