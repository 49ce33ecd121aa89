"""Writes the page of events, or of clips with several labels. It trains and scores nothing."""

import logging
from contextlib import suppress
from typing import Any

from actionmill.config.settings import FrameSettings
from actionmill.report.detection_page import select_mistakes, write_detection_page
from actionmill.report.media import LONGEST_SECONDS, Panel, clip_panel
from actionmill.runtime.progress import NOTICE
from actionmill.storage.files import read_json
from actionmill.video.container import UnreadableVideo
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import PackedVideo
from actionmill.workflow.jobs import Context, DetectionPageJob

log = logging.getLogger(__name__)


def run(job: DetectionPageJob, context: Context) -> None:
    report = read_json(job.files.summary)
    examples = [(each, _panel(job, each)) for each in select_mistakes(report)]
    write_detection_page(job.page, report, examples)
    log.log(NOTICE, "Wrote %s, %.1f MB", job.page, job.page.stat().st_size / 1e6)


def _panel(job: DetectionPageJob, mistake: dict[str, Any]) -> Panel | None:
    """The mistake's first seconds, with one second before and after it."""
    start = max(0, (mistake["start"] or 0) - 1)
    end = min((mistake["end"] or LONGEST_SECONDS) + 1, start + LONGEST_SECONDS)
    with suppress(UnreadableVideo):
        if job.videos:
            frames = frames_to_cache(
                job.videos / mistake["video"], FrameSettings(), start=start, end=end, fps=job.fps
            )
            return clip_panel(PackedVideo.of(frames))
    return None
