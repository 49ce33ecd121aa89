"""Stores the manifest that the plan was made from."""

import logging

from actionmill.workflow.jobs import Context, ManifestJob

log = logging.getLogger(__name__)


def run(job: ManifestJob, context: Context) -> None:
    job.manifest.write(job.path)
    present = sum(bool(clip.sha256) for clip in job.manifest.clips)
    log.info("%d of %d listed videos are there", present, len(job.manifest.clips))
